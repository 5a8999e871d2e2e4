import tracemalloc
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from embeddings.corpus import graph_of
from embeddings.walks import walks


def walked(edges, count=1, length=5, **options):
    source, target, weight = zip(*edges, strict=True)
    graph = graph_of(source, target, weight, max(source + target) + 1)
    batches = walks(graph, count, length, **options)
    return [tuple(b.tokens[start:end]) for b in batches for start, end in pairwise(b.offsets)]


def shares(values):
    return {value: count / len(values) for value, count in Counter(values).items()}


def test_a_dead_end_ends_the_walk():
    assert walked([(1, 2, 1)]) == [(1, 2)]


def test_steps_follow_the_weights():
    edges = [(a, b, w) for a in range(2, 102) for b, w in ((0, 9), (1, 1))]
    assert shares([walk[1] for walk in walked(edges, 100)]) == pytest.approx(
        {0: 0.9, 1: 0.1}, abs=0.01
    )


@pytest.mark.parametrize(
    ("p", "q", "back", "expected"),
    [
        (2, 0.5, 1, {0: 1 / 7, 2: 2 / 7, 3: 4 / 7}),
        (1e-9, 0.5, 0, {2: 1 / 3, 3: 2 / 3}),  # Rejection alone would all but never accept.
    ],
)
def test_p_and_q(p, q, back, expected):
    """From 0 to 1, then back to 0, to their common neighbour 2, or outward to 3."""
    star = [(0, 1, 1), (0, 2, 1e-6), (1, 0, back), (1, 2, 1), (1, 3, 1)]
    edges = [(4 * n + a, 4 * n + b, w) for n in range(200) for a, b, w in star]
    third = [w[2] % 4 for w in walked(edges, 100, 3, p=p, q=q) if (w[0] % 4, w[1] % 4) == (0, 1)]
    assert shares(third) == pytest.approx(expected, abs=0.012)


node = st.integers(0, 5)
bias = st.sampled_from([0.01, 1, 100])


@given(st.lists(st.tuples(node, node, st.sampled_from([0, 1, 5])), min_size=1), bias, bias)
def test_every_step_is_a_real_edge_whatever_the_threads(edges, p, q):
    found = walked(edges, 3, p=p, q=q)
    assert {step for walk in found for step in pairwise(walk)} <= {(a, b) for a, b, w in edges if w}
    assert found == walked(edges, 3, p=p, q=q, threads=3)


@pytest.mark.parametrize("options", [{"p": 0}, {"q": -1}, {"p": float("nan")}])
def test_p_and_q_must_be_positive(options):
    with pytest.raises(ValueError, match="above 0"):
        walked([(0, 1, 1)], **options)


def test_a_hub_needs_memory_linear_in_its_edges():
    spokes, hub = np.arange(1, 20_001), np.zeros(20_000, int)
    graph = graph_of(np.r_[hub, spokes], np.r_[spokes, hub], np.ones(40_000), 20_001)
    next(walks(graph, 1, 2))  # Compiling is not measured.
    tracemalloc.start()
    assert len(next(walks(graph, 1, 10, p=0.5, q=2))) == 20_001
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # A table for each pair of edges would take 3 GB.
