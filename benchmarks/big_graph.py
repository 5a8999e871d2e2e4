"""Walking a graph of a million items and twenty million edges, in a process of its own.

It starts from the edges as Spark writes them. Walks come in batches, so more take no more memory.
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import THREADS, Results, timed
from embeddings.corpus import Corpus
from embeddings.node2vec import Node2vec

ITEMS, EDGES = 1_000_000, 20_000_000


def _walk(file: Path) -> dict[str, float]:
    peak, done = [0], Event()

    def watch() -> None:
        while not done.wait(0.05):
            peak.append(psutil.Process().memory_info().rss)

    Thread(target=watch, daemon=True).start()
    columns = {"user": pa.string(), "place": pa.int32(), "visit": pa.int64(), "item": pa.string()}
    steps = pa.schema(columns | {"held_out": pa.bool_()}).empty_table()
    corpus, loading = timed(
        lambda: Corpus.of(steps, pq.read_table(file), pa.table({"id": steps["item"]}))
    )
    walked, seconds = timed(
        lambda: sum(b.tokens.size for b in Node2vec(walks=2).walk(corpus, 0, THREADS))
    )
    done.set()
    return {
        "loading, s": round(loading, 1),
        "steps/s": round(walked / seconds),
        "peak GB": round(max(peak) / 1e9, 1),
    }


def run() -> Results:
    rng, ids = np.random.default_rng(0), pa.array(f"item-{n}" for n in range(ITEMS))
    ends = {
        name: ids.take((ITEMS * rng.random(EDGES) ** 2).astype(int))
        for name in ("source", "target")
    }
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pq.write_table(
            pa.table(ends | {"weight": rng.geometric(0.5, EDGES)}), file := Path(scratch) / "edges"
        )
        return [pool.submit(_walk, file).result()]
