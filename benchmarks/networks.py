"""The other networks that a peer has: one epoch."""

from benchmarks.common import Results
from benchmarks.contest import HAS, MAIN, Contest


def run() -> Results:
    names = [name for name in HAS["DeepCTR-Torch"] if name not in MAIN]
    return Contest("13k", 200_000).one_epoch(names) + Contest("1.3M", 100_000).one_epoch(names)
