"""Our networks beside the peers', on synthetic rows. Three benchmarks share this."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.common import THREADS, Results, peer
from models.ranking import RANKERS, Task
from models.ranking.network import log_odds
from models.runtime.encoder import Encoder, Inputs
from recmill.metrics import auc

SMALL = [6000, 4000, 2000, 500, 200, 100, 100, 50, 24, 12, 8, 6]
SIZES = {"13k": SMALL, "1.3M": [600_000, 400_000, 300_000, *SMALL[3:]]}
VALID, TEST, STEPS = 20_000, 50_000, 20
SEQUENTIAL = ("din", "dien")
MAIN = ["wide_deep", "deepfm"]
HAS = {
    "DeepCTR-Torch": [
        *MAIN,
        "lr",
        "fm",
        "ls_plm",
        "dcn",
        "dcn_v2",
        "nfm",
        "afm",
        "pnn",
        *SEQUENTIAL,
    ],
    "torch-rechub": [*MAIN, "dcn", "dcn_v2", "din"],
    "FuxiCTR": MAIN,
}
SHAPE = {"dim": 16, "hidden": [256, 128], "rank": None}


@dataclass
class Contest:
    """Long-tailed ids, and labels from an effect of each id and of each neighbouring pair."""

    ids_in_all: str
    rows: int
    batch: int = 2048
    device: str = "cpu"

    def __post_init__(self) -> None:
        rng, rows, sizes = (
            np.random.default_rng(0),
            self.rows + VALID + TEST,
            SIZES[self.ids_in_all],
        )
        self.ids = np.stack([(size * rng.random(rows) ** 2).astype(np.int32) for size in sizes], 1)
        own = list(zip(sizes, self.ids.T, strict=True))
        effects = sum(rng.normal(0, 0.3, size)[column] for size, column in own)
        factors = [
            rng.normal(0, 0.45, (size, 4)).astype(np.float32)[column] for size, column in own
        ]
        pairs = sum((a * b).sum(1) for a, b in zip(factors[::2], factors[1::2], strict=True))
        self.labels = (rng.random(rows) < expit(effects + pairs - 1)).astype(np.float32)
        self.ids += 2  # The first two ids of a field are reserved.
        self.sizes = [size + 2 for size in sizes]
        steps = STEPS if self.device == "cpu" else 0
        self.history = rng.choice(self.ids[:, 1], (rows, steps))
        self.history *= np.arange(steps) <= rng.integers(STEPS, size=(rows, 1))

    def ours(self, name: str, epochs: int, **options: Any) -> dict[str, float]:
        """The time includes setting up, and three validation checks an epoch."""
        fields = [{"name": f"f{n}", "size": size, "slots": 1} for n, size in enumerate(self.sizes)]
        layout: dict[str, Any] = {"numbers": [], "fields": fields}
        ids, nothing = self.ids, pa.array([], pa.string())
        if name in SEQUENTIAL:
            layout["history"], ids = (
                {"length": STEPS, "fields": ["f1"]},
                np.hstack([ids, self.history]),
            )
        encoder = Encoder(layout, pa.table({"field": nothing, "value": nothing}))

        def part(start: int, rows: int) -> tuple[Inputs, np.ndarray]:
            chosen = slice(start, start + rows)
            return Inputs(np.empty((rows, 0), np.float32), ids[chosen]), self.labels[chosen]

        def task(rows: int) -> Task:
            return Task(
                encoder, *part(0, rows), *part(self.rows, VALID), 0, THREADS, device=self.device
            )

        ranker = resolve_name(RANKERS[name])
        shape = {key: value for key, value in SHAPE.items() if key in ranker.model_fields}
        ranker(epochs=1, batch_size=self.batch, **shape, **options).train(task(6 * self.batch))
        started = time.perf_counter()
        network, _ = ranker(epochs=epochs, batch_size=self.batch, **shape, **options).train(
            task(self.rows)
        )
        seconds, (test, truth) = time.perf_counter() - started, part(self.rows + VALID, TEST)
        return {
            "seconds": seconds,
            "auc": auc(truth, log_odds(network, test).numpy()),
            "epochs": epochs,
        }

    def theirs(self, names: list[str], epochs: int) -> dict[str, dict[str, dict[str, float]]]:
        """By model and peer."""
        found: dict[str, dict[str, dict[str, float]]] = {name: {} for name in names}
        with TemporaryDirectory() as scratch:
            np.savez(
                file := Path(scratch) / "rows.npz",
                sizes=self.sizes,
                train=self.ids[: self.rows],
                train_history=self.history[: self.rows],
                labels=self.labels[: self.rows],
                test=self.ids[-TEST:],
                test_history=self.history[-TEST:],
                truth=self.labels[-TEST:],
            )
            for library, has in HAS.items():
                if models := [name for name in names if name in has]:
                    settings = {
                        "models": models,
                        "epochs": epochs,
                        "batch": self.batch,
                        "device": self.device,
                    }
                    for name, result in peer(
                        "networks", library, file, json.dumps(settings)
                    ).items():
                        found[name][library] = result
        return found

    def one_epoch(self, names: list[str]) -> Results:
        rows = []
        for name, peers in self.theirs(names, 1).items():
            own, fastest = self.ours(name, 1), min(peers, key=lambda p: peers[p]["seconds"])
            rows.append(
                {
                    "model": name,
                    "ids": self.ids_in_all,
                    "fastest peer": fastest,
                    "its rows/s": round(self.rows / peers[fastest]["seconds"]),
                    "its AUC": round(peers[fastest]["auc"], 4),
                    "our rows/s": round(self.rows / own["seconds"]),
                    "our AUC": round(own["auc"], 4),
                    "times": round(peers[fastest]["seconds"] / own["seconds"], 1),
                }
            )
        return rows
