"""Rankers that are torch networks, and their export to ONNX."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from models.devices import chosen, working_on
from models.layers import Fields, Vectors, mlp
from models.ranking import Ranker, Space, Task
from models.runtime.arrays import CHUNK
from models.runtime.encoder import Encoder, Inputs
from models.trainer import Embeds, Trainer, initialise

Weights = dict[str, Tensor]


class Centred(nn.Module):
    """Adds the base rate's log-odds, so that a network's first steps are not spent on them."""

    base: Tensor

    def __init__(self, inner: nn.Module, base_rate: float) -> None:
        super().__init__()
        self.inner = inner
        self.register_buffer("base", torch.tensor(math.log(base_rate / (1 - base_rate))))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.inner(dense, ids).float() + self.base


Trained = tuple[Centred, dict[str, Any]]


class Mean(nn.ModuleList):
    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return torch.stack([member(dense, ids) for member in self]).mean(0)


def _in_parts(network: nn.Module, dense: Tensor, ids: Tensor) -> Tensor:
    size = CHUNK * 4 if ids.is_cuda else CHUNK // 4
    return torch.cat(list(map(network, dense.split(size), ids.split(size))))


def log_odds(network: nn.Module, inputs: Inputs) -> Tensor:
    with torch.no_grad():
        return _in_parts(network.eval(), *map(torch.from_numpy, inputs))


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


def save_members(members: list[Centred], folder: Path) -> None:
    for number, network in enumerate(members):
        np.savez(folder / f"member-{number}.npz", **network.state_dict())


def saved_members(folder: Path) -> list[Weights]:
    """The weights and table optimisers of a ranker that was trained as a parent."""
    files = sorted(folder.glob("member-*.npz"))
    return [{name: torch.from_numpy(w) for name, w in np.load(file).items()} for file in files]


class Network(Trainer, Ranker):
    """A ranker that is a torch module from (dense, ids) to log-odds."""

    space: ClassVar[Space] = {"learning_rate": (3e-4, 1e-2), "history": [0, 5, 20]}

    history: NonNegativeInt = 0
    """How many of the user's latest items it reads, up to `features.history`. Their mean is one
    more field."""
    members: PositiveInt | None = None
    """Networks that are trained from different seeds and averaged. By default as many as fit in
    a million rows of work, from 1 to 3: a small window leaves one network noisy, and is cheap."""

    @abstractmethod
    def build(self, encoder: Encoder) -> nn.Module: ...

    def start(self, module: nn.Module, task: Task) -> None:
        """Change the random weights that training begins with."""

    def extra_loss(self, module: nn.Module) -> Tensor | float:
        """To add to the log loss of the batch that the module has just seen."""
        return 0

    def train_all(self, tasks: list[Task], starts: Sequence[Weights | None]) -> list[Trained]:
        return list(map(self.train, tasks, starts))

    def restored(self, encoder: Encoder, weights: Weights) -> Centred:
        network = Centred(self.build(encoder), 0.5)
        initialise(network, 0)
        network.load_state_dict(weights)
        return network.eval()

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        count = self.members or min(max(1_000_000 // len(task.train_labels), 1), 3)
        starts = saved_members(task.parent) if task.parent else [None] * count
        tasks = [replace(task, seed=task.seed * len(starts) + n) for n in range(len(starts))]
        trained = self.train_all(tasks, starts)
        if task.is_parent:
            save_members([network for network, _ in trained], folder)
        export(Mean([network for network, _ in trained]), task.train, folder / "network.onnx")
        return trained[0][1] | {"members": len(starts)}

    def train(self, task: Task, start: Weights | None = None) -> Trained:
        """The network as it was at its best check."""
        network = Centred(self.build(task.encoder), task.train_labels.mean())
        device = chosen(task.device, task.threads)

        def placed(inputs: Inputs, labels: NDArray, weights: NDArray | None) -> list[Tensor]:
            columns = *inputs, labels.astype(np.float32), *([] if weights is None else [weights])
            return [torch.from_numpy(column).to(device) for column in columns]

        def loss(rows: Tensor) -> Tensor:
            dense, ids, labels, *weights = (tensor.index_select(0, rows) for tensor in train)
            return self.loss(network, dense, ids, labels, next(iter(weights), None))

        def check() -> Tensor:
            dense, ids, labels, *weights = valid
            return cross_entropy(_in_parts(network, dense, ids), labels, next(iter(weights), None))

        with working_on(network, device):
            generator = initialise(network, task.seed)
            if start:
                network.load_state_dict(start)
            else:
                self.start(network.inner, task)
            train = placed(task.train, task.train_labels, task.train_weights)
            valid = placed(task.valid, task.valid_labels, task.valid_weights)
            facts = self.optimise(network, len(train[0]), loss, check, generator, task.threads)
        return network, facts

    def loss(
        self,
        network: Centred,
        dense: Tensor,
        ids: Tensor,
        labels: Tensor,
        weights: Tensor | None = None,
        calibration: tuple[float, float] | None = None,
    ) -> Tensor:
        """Of a batch, summed over its rows."""
        scores = network(dense, ids)
        scores = calibration[0] * scores + calibration[1] if calibration else scores
        own = cross_entropy(scores, labels, weights, reduction="sum")
        return own + self.extra_loss(network.inner)


class Embedded(Embeds, Network):
    """A network that embeds its fields."""

    space: ClassVar[Space] = Network.space | {
        "dim": [4, 8, 16, 32],
        "embedding_rate": (0.005, 0.2),
        "embedding_l2": (0.01, 10),
        "vector_l2": (0.0001, 0.1),
        "weight_decay": (0.003, 3),
    }

    vector_l2: NonNegativeFloat = 0
    """The penalty on a row's vectors. Unlike `embedding_l2`, it holds common values back too."""
    start_from: str | None = None
    """An entry of `embeddings`, whose vectors the item table starts from."""
    freeze: bool = False
    """Keep those vectors as they are."""

    def extra_loss(self, module: nn.Module) -> Tensor | float:
        parts = (part for part in module.modules() if isinstance(part, Fields | Vectors))
        return self.vector_l2 and self.vector_l2 / 2 * sum(p.last.square().sum() for p in parts)

    def start(self, module: nn.Module, task: Task) -> None:
        for fields in (part for part in module.modules() if isinstance(part, Fields)):
            if task.snapshot:
                fields.start_items(task.encoder, task.snapshot, self.freeze)


class Deep(Embedded):
    """A network that ends in an MLP."""

    space: ClassVar[Space] = Embedded.space | {
        "hidden": [[64], [128, 64], [256, 128], [512, 256, 128]],
        "dropout": [0, 0.1, 0.3],
    }

    hidden: list[PositiveInt] = [256, 128]
    """The widths of the deep layers."""
    dropout: float = Field(0, ge=0, lt=1)
    """After each deep layer."""

    def mlp(self, width: int) -> nn.Module:
        """(batch, width) to (batch,)."""
        return nn.Sequential(mlp(width, self.hidden, self.dropout), nn.Flatten(0))
