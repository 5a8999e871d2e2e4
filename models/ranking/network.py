"""Rankers that are torch networks, and their export to ONNX."""

import math
import warnings
from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from models.ranking import Ranker, Task
from models.runtime import CHUNK, Encoder, Inputs
from models.trainer import Trainer, initialise


class Centred(nn.Module):
    """Adds the base rate's log-odds, so that a network's first steps are not spent on them."""

    def __init__(self, inner: nn.Module, base_rate: float) -> None:
        super().__init__()
        self.inner, self.base = inner, math.log(base_rate / (1 - base_rate))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.inner(dense, ids).float() + self.base


class Mean(nn.ModuleList):
    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return torch.stack([member(dense, ids) for member in self]).mean(0)


def log_odds(network: nn.Module, inputs: Inputs) -> Tensor:
    network.eval()
    with torch.no_grad():
        parts = zip(*(torch.from_numpy(x).split(CHUNK // 4) for x in inputs), strict=True)
        return torch.cat([network(dense, ids) for dense, ids in parts])


def export(network: nn.Module, example: Inputs, path: Path) -> None:
    with warnings.catch_warnings():
        # Tracing is deprecated, but takes a fraction of the newer exporter's seconds.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network.eval(),
            tuple(torch.from_numpy(x[:2]) for x in example),
            path,
            input_names=list(Inputs._fields),
            output_names=["log_odds"],
            dynamic_axes={name: {0: "rows"} for name in [*Inputs._fields, "log_odds"]},
            dynamo=False,
        )


class Network(Ranker, Trainer):
    """A ranker that is a torch module from (dense, ids) to log-odds."""

    members: PositiveInt | None = None
    """Networks that are trained from different seeds and averaged. By default as many as fit in
    a million rows of work, from 1 to 3: a small window leaves one network noisy, and is cheap."""

    @abstractmethod
    def build(self, encoder: Encoder) -> nn.Module: ...

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        count = self.members or min(max(1_000_000 // len(task.train_labels), 1), 3)
        trained = [self.train(replace(task, seed=task.seed * count + n)) for n in range(count)]
        export(Mean([network for network, _ in trained]), task.train, folder / "network.onnx")
        return trained[0][1] | {"members": count}

    def train(self, task: Task) -> tuple[nn.Module, dict[str, Any]]:
        """The network as it was at its best check."""
        network = Centred(self.build(task.encoder), task.train_labels.mean())
        generator = initialise(network, task.seed)
        inputs = list(map(torch.from_numpy, task.train))
        labels, valid_labels = (
            torch.as_tensor(y, dtype=torch.float32) for y in (task.train_labels, task.valid_labels)
        )

        def loss(rows: Tensor) -> Tensor:
            scores = network(*(tensor.index_select(0, rows) for tensor in inputs))
            return cross_entropy(scores, labels.index_select(0, rows), reduction="sum")

        def check() -> Tensor:
            return cross_entropy(log_odds(network, task.valid), valid_labels)

        return network, self.optimise(network, len(labels), loss, check, generator, task.threads)
