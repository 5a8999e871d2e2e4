import os
import sys

import numpy as np
import psutil
import pytest

from jobs.isolation import isolated, workers

KEPT = []


def litter():
    """Frees 400 MB below a block that stays, so that the heap cannot simply shrink."""
    blocks = [np.ones(8000) for _ in range(6250)]
    KEPT.append(blocks[-1])
    return psutil.Process().memory_info().rss


def test_each_name_has_one_lasting_process():
    with workers():
        first, again, other = (isolated(name, os.getpid) for name in "aab")
    assert first == again and len({first, other, os.getpid()}) == 3
    assert isolated("a", os.getpid) == os.getpid()


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc's heap can be trimmed")
def test_a_process_that_waits_hands_back_what_it_has_freed():
    with workers():
        own, theirs = litter(), isolated("a", litter)
        assert psutil.Process().memory_info().rss < own - 300e6
        assert psutil.Process(isolated("a", os.getpid)).memory_info().rss < theirs - 300e6
