"""The top 50 by cosine among a million vectors of 32 dimensions.

The vectors are synthetic, in overlapping topics and subtopics of very unequal sizes. Queries are
further draws, not among the items, and not those that an index was tuned on.
"""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import THREADS, Results
from embeddings.neighbours import Search
from embeddings.neighbours.index import share_found

ITEMS, QUERIES, DIM, K = 1_000_000, 5000, 32, 50
TOPICS, SUBTOPICS = 100, 10_000
SEARCHES: list[dict[str, Any]] = [
    {"kind": "exact"},
    {},
    *({"kind": "lsh", "tables": tables} for tables in (8, 32, 128)),
    *({"kind": "lsh", "tables": 32, "hashes": hashes} for hashes in (12, 20)),
    *({"kind": "lsh", "family": "buckets", "tables": tables} for tables in (8, 32, 128)),
]


def clustered(size: int, rng: np.random.Generator) -> NDArray:
    centres = rng.normal(size=(TOPICS, DIM))[rng.integers(TOPICS, size=SUBTOPICS)]
    centres += 0.8 * rng.normal(size=centres.shape)
    share = rng.lognormal(0, 1.5, SUBTOPICS)
    own = centres[rng.choice(SUBTOPICS, size, p=share / share.sum())]
    return np.asarray(own + 0.8 * rng.normal(size=own.shape), np.float32)


def measure(name: str, vectors: NDArray, searches: list[dict[str, Any]]) -> Results:
    """The first search is the exact one."""
    items, tuning, queries = np.split(vectors, [ITEMS, ITEMS + QUERIES])
    results: Results = []
    for options in searches:
        started = time.perf_counter()
        index = Search(**options).index(items, "cosine", tuning, K, 0, THREADS)
        index.search(tuning[:10], K)
        built = time.perf_counter()
        found = index.search(queries, K)
        speed = QUERIES / (time.perf_counter() - built)
        if not results:
            exact, exact_speed = found, speed
        results.append(
            {
                "vectors": name,
                "index": ", ".join(f"{k} {v}" for k, v in options.items()) or "default",
                "recall": round(share_found(found, exact), 3),
                "queries/s": round(speed),
                "times exact": round(speed / exact_speed, 1),
                "build s": round(built - started, 1),
            }
        )
    return results


def run() -> Results:
    rng, size = np.random.default_rng(0), ITEMS + 2 * QUERIES
    noise = rng.standard_normal((size, DIM), np.float32)
    return measure("topics", clustered(size, rng), SEARCHES) + measure("noise", noise, SEARCHES[:2])
