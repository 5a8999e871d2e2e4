"""Wide&Deep, one epoch at 13k ids.

One network: 12 fields of 16 dimensions, layers of 256 and 128, batches of 2,048, all else at its
default. Each trainer is warmed up on a few batches. Our time includes three validation checks.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.common import THREADS, Results, peer
from models.ranking import Task
from models.ranking.network import log_odds
from models.ranking.wide_deep import WideDeep
from models.runtime import Encoder, Inputs
from models.trainer import has_bf16
from recmill.metrics import auc

SIZES = [6000, 4000, 2000, 500, 200, 100, 100, 50, 24, 12, 8, 6]
TRAIN, VALID, TEST = 1_000_000, 20_000, 200_000


def synthetic(seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Long-tailed ids, and labels from an effect of each id and of each neighbouring pair."""
    rng, rows = np.random.default_rng(seed), TRAIN + VALID + TEST
    ids = np.stack([(size * rng.random(rows) ** 2).astype(np.int32) for size in SIZES], 1)
    effects = sum(
        rng.normal(0, 0.3, size)[column] for size, column in zip(SIZES, ids.T, strict=True)
    )
    factors = [
        rng.normal(0, 0.45, (size, 4))[column] for size, column in zip(SIZES, ids.T, strict=True)
    ]
    pairs = sum((a * b).sum(1) for a, b in zip(factors[::2], factors[1::2], strict=True))
    return ids, (rng.random(rows) < expit(effects + pairs - 1)).astype(np.float32)


def ours(ids: np.ndarray, labels: np.ndarray, precision: Any) -> dict[str, float]:
    fields = [{"name": f"f{n}", "size": size + 2, "slots": 1} for n, size in enumerate(SIZES)]
    nothing = pa.array([], pa.string())
    encoder = Encoder(
        {"numbers": [], "fields": fields}, pa.table({"field": nothing, "value": nothing})
    )

    def part(start: int, rows: int) -> tuple[Inputs, np.ndarray]:
        chosen = slice(start, start + rows)
        return Inputs(np.empty((rows, 0), np.float32), ids[chosen] + 2), labels[chosen]

    model = WideDeep(epochs=1, batch_size=2048, precision=precision)
    model.train(Task(encoder, *part(0, 8192), *part(TRAIN, VALID), 0, THREADS))
    started = time.perf_counter()
    network, _ = model.train(Task(encoder, *part(0, TRAIN), *part(TRAIN, VALID), 0, THREADS))
    seconds = time.perf_counter() - started
    test, truth = part(TRAIN + VALID, TEST)
    return {"seconds": seconds, "auc": auc(truth, log_odds(network, test).numpy())}


def run() -> Results:
    ids, labels = synthetic()
    with TemporaryDirectory() as scratch:
        file = Path(scratch) / "rows.npz"
        np.savez(
            file,
            sizes=SIZES,
            train=ids[:TRAIN],
            labels=labels[:TRAIN],
            test=ids[-TEST:],
            truth=labels[-TEST:],
        )
        found = {name: peer("wide_deep", name, file) for name in ("DeepCTR-Torch", "torch-rechub")}
    fastest = min(result["seconds"] for result in found.values())
    for precision in ["float32", "bf16"] if has_bf16() else ["float32"]:
        found[f"recmill, {precision}"] = ours(ids, labels, precision)
    return [
        {
            "trainer": name,
            "rows/s": round(TRAIN / result["seconds"]),
            "times the faster peer": round(fastest / result["seconds"], 1),
            "AUC": round(result["auc"], 4),
        }
        for name, result in found.items()
    ]
