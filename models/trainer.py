"""The torch trainer that all networks share, and their export to ONNX."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from models.ranking import Ranker, Task
from models.runtime import CHUNK, Encoder, Inputs
from models.tables import Table

CHECKS_PER_EPOCH = 3
AVERAGING = 0.02
"""The dense weights that are checked and kept are a moving average, with this step."""


def has_bf16() -> bool:
    """Where the processor lacks it, bf16 is emulated and slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """A module with a `reset(generator)` sets itself up; layers before a ReLU get He's scale."""
    for module in network.modules():
        if reset := getattr(module, "reset", None):
            reset(generator)
        elif isinstance(module, nn.Linear):
            # torch's own scale, a sixth of the variance, makes crosses slow to learn.
            gain = 6 if module.out_features > 1 else 1
            bound = math.sqrt(gain / module.in_features)
            nn.init.uniform_(module.weight, -bound, bound, generator=generator)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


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


class Network(Ranker):
    """A ranker that is a torch module from (dense, ids) to log-odds."""

    dim: PositiveInt = 16
    """The length of an embedding."""
    epochs: PositiveInt = 20
    """At most this many passes."""
    patience: PositiveInt = 4
    """Stop after this many checks with no gain on the validation rows. An epoch has three."""
    batch_size: PositiveInt | None = None
    """By default 1/200 of the rows, from 64 to 2,048."""
    learning_rate: PositiveFloat = 0.002
    """Adam's, for the dense weights."""
    weight_decay: NonNegativeFloat = 0.05
    """Decoupled, for the dense weights."""
    embedding_rate: PositiveFloat = 0.05
    """Adagrad's, for the embeddings."""
    embedding_l2: NonNegativeFloat = 0.1
    """The penalty on an embedding, each time that a batch touches it."""
    members: PositiveInt | None = None
    """Networks that are trained from different seeds and averaged. By default as many as fit in
    a million rows of work, from 1 to 3: a small window leaves one network noisy, and is cheap."""
    precision: Literal["auto", "float32", "bf16"] = "auto"
    """Of matrix products in training; `auto` is bf16 where the processor has it."""

    @abstractmethod
    def build(self, encoder: Encoder) -> nn.Module: ...

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        count = self.members or min(max(1_000_000 // len(task.train_labels), 1), 3)
        trained = [self.train(replace(task, seed=task.seed * count + n)) for n in range(count)]
        export(Mean([network for network, _ in trained]), task.train, folder / "network.onnx")
        return trained[0][1] | {"members": count}

    def train(self, task: Task) -> tuple[nn.Module, dict[str, Any]]:
        """The network as it was at its best check."""
        torch.set_num_threads(task.threads)
        generator = torch.Generator().manual_seed(task.seed)
        network = Centred(self.build(task.encoder), task.train_labels.mean())
        initialise(network, generator)
        tables = [module for module in network.modules() if isinstance(module, Table)]
        live = dict(network.named_parameters())
        optimiser = torch.optim.AdamW(
            live.values(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        average = {name: weight.detach().clone() for name, weight in live.items()}
        bf16 = has_bf16() if self.precision == "auto" else self.precision == "bf16"
        precision = torch.autocast("cpu", torch.bfloat16, enabled=bf16)

        rows = len(task.train_labels)
        size = self.batch_size or min(max(rows // 200, 64), 2048)
        steps = math.ceil(rows / size)
        valid_labels = torch.as_tensor(task.valid_labels, dtype=torch.float32)
        best, best_loss, best_step, waited = network.state_dict(), math.inf, 0, 0
        for step, (dense, ids, labels) in enumerate(self._batches(task, size, generator), 1):
            with precision:
                scores = network(dense, ids)
            # Summed, so that a rare id's gradient does not shrink as the batch grows.
            cross_entropy(scores, labels, reduction="sum").backward()
            optimiser.step()
            optimiser.zero_grad()
            for table in tables:
                table.step()
            with torch.no_grad():
                torch._foreach_lerp_(
                    list(average.values()), list(live.values()), max(AVERAGING, 4 / (step + 3))
                )
            if step * CHECKS_PER_EPOCH % steps >= CHECKS_PER_EPOCH:
                continue
            _swap(live, average)
            with precision:
                loss = cross_entropy(log_odds(network, task.valid), valid_labels).item()
            waited += 1
            if loss < best_loss:
                best = {name: value.clone() for name, value in network.state_dict().items()}
                best_loss, best_step, waited = loss, step, 0
            if waited == self.patience:
                break
            _swap(live, average)
            network.train()
        network.load_state_dict(best)
        return network.eval(), {"epochs": best_step / steps, "bf16": bf16}

    def _batches(self, task: Task, size: int, generator: torch.Generator) -> Iterator[list[Tensor]]:
        whole = [
            *map(torch.from_numpy, task.train),
            torch.as_tensor(task.train_labels, dtype=torch.float32),
        ]
        for _ in range(self.epochs):
            for rows in torch.randperm(len(whole[0]), generator=generator).split(size):
                yield [tensor.index_select(0, rows) for tensor in whole]


def _swap(live: dict[str, nn.Parameter], other: dict[str, Tensor]) -> None:
    for name, weight in live.items():
        weight.data, other[name] = other[name], weight.data
