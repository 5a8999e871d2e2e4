"""Wide&Deep on a GPU: one epoch over ten million rows, in batches of 4,096."""

import torch

from benchmarks.common import Results
from benchmarks.contest import Contest
from recmill.errors import Skip


def run() -> Results:
    if not torch.cuda.is_available():
        raise Skip("torch finds no GPU")
    return Contest("1.3M", 10_000_000, 4096, "cuda").one_epoch(["wide_deep"])
