"""The torch trainer that all networks share, rankers and recall channels alike."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from models.devices import Replayed, has_bf16, side_by_side
from models.tables import Table
from recmill.options import Options

CHECKS_PER_EPOCH = 3
AVERAGING = 0.02
"""The dense weights that are checked and kept are a moving average, with this step."""


def _device(network: nn.Module) -> torch.device:
    return next(iter(network.state_dict().values()), torch.zeros(0)).device


def initialise(network: nn.Module, seed: int) -> torch.Generator:
    """A module with a `reset(generator)` sets itself up; layers before a ReLU get He's scale."""
    generator = torch.Generator(_device(network)).manual_seed(seed)
    for module in network.modules():
        if reset := getattr(module, "reset", None):
            reset(generator)
        elif isinstance(module, nn.Linear):
            # torch's own scale, a sixth of the variance, makes crosses slow to learn.
            gain = 6 if module.out_features > 1 else 1
            bound = math.sqrt(gain / max(module.in_features, 1))
            nn.init.uniform_(module.weight, -bound, bound, generator=generator)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    return generator


def _swap(live: dict[str, nn.Parameter], other: dict[str, Tensor]) -> None:
    for name, weight in live.items():
        weight.data, other[name] = other[name], weight.data


class Trainer(Options):
    epochs: PositiveInt = 20
    """At most this many passes."""
    patience: PositiveInt = 4
    """Stop after this many checks with no gain on the validation rows. An epoch has three."""
    batch_size: PositiveInt | None = None
    """By default 1/200 of the rows, from 64 to 2,048, or to 8,192 on a GPU."""
    learning_rate: PositiveFloat = 0.002
    """Adam's, for the dense weights."""
    weight_decay: NonNegativeFloat = 0.05
    """Decoupled, for the dense weights."""
    precision: Literal["auto", "float32", "bf16"] = "auto"
    """Of matrix products in training; `auto` is bf16 where the processor has it."""

    def stepper(self, network: nn.Module, pace: float = 1) -> Callable[[Tensor], None]:
        """The function that takes one step down a batch's loss. `pace` scales Adam's rate."""
        tables = [module for module in network.modules() if isinstance(module, Table)]
        on_gpu = _device(network).type == "cuda"
        optimiser = torch.optim.AdamW(
            network.parameters(),
            self.learning_rate * pace,
            weight_decay=self.weight_decay,
            fused=True,
            capturable=on_gpu,
        )

        def step(loss: Tensor) -> None:
            loss.backward()
            side_by_side([optimiser.step, *(table.step for table in tables)], on_gpu)
            optimiser.zero_grad()

        return step

    def optimise(
        self,
        network: nn.Module,
        rows: int,
        loss: Callable[[Tensor], Tensor],
        check: Callable[[], Tensor],
        generator: torch.Generator,
        threads: int,
    ) -> dict[str, Any]:
        """Leave the network as it was at its best check, and return facts about the training.

        `loss` takes a batch's row numbers. It is a sum over them, so that a rare id's gradient
        does not shrink as the batch grows. `check` gives the loss on the validation rows.
        """
        torch.set_num_threads(threads)
        live, descend = dict(network.named_parameters()), self.stepper(network)
        average = {name: weight.detach().clone() for name, weight in live.items()}
        device = _device(network)
        bf16 = has_bf16(device) if self.precision == "auto" else self.precision == "bf16"
        precision = torch.autocast(device.type, torch.bfloat16, bf16, cache_enabled=False)

        def learn(batch: Tensor) -> None:
            with precision:
                total = loss(batch)
            descend(total)

        size = self.batch_size or min(max(rows // 200, 64), 2048 if device.type == "cpu" else 8192)
        take = Replayed(learn, network, size)
        steps = math.ceil(rows / size)
        batches = (
            batch
            for _ in range(self.epochs)
            for batch in torch.randperm(rows, generator=generator, device=device).split(size)
        )
        best, best_loss, best_step, waited = dict[str, Tensor](), math.inf, 0, 0
        network.train()
        for step, batch in enumerate(batches, 1):
            take(batch)
            with torch.no_grad():
                torch._foreach_lerp_(
                    list(average.values()), list(live.values()), max(AVERAGING, 4 / (step + 3))
                )
            if step * CHECKS_PER_EPOCH % steps >= CHECKS_PER_EPOCH:
                continue
            _swap(live, average)
            network.eval()
            with precision, torch.no_grad():
                found = check().item()
            waited += 1
            if found < best_loss:
                best_loss, best_step, waited = found, step, 0
                if step == steps * self.epochs:  # It ends as it is, so a copy would be wasted.
                    best.clear()
                    break
                for name, value in network.state_dict().items():
                    best[name] = best[name].copy_(value) if name in best else value.clone()
            if waited == self.patience:
                break
            _swap(live, average)
            network.train()
        network.load_state_dict(best, strict=False)
        network.eval()
        return {"epochs": best_step / steps, "bf16": bf16, "gpu": device.type == "cuda"}


class Embeds(Options):
    """The options of a network that has embedding tables."""

    dim: PositiveInt = 16
    """The length of an embedding."""
    embedding_rate: PositiveFloat = 0.05
    """Adagrad's, for the embeddings."""
    embedding_l2: NonNegativeFloat = 0.1
    """The penalty on an embedding, each time that a batch touches it."""

    def table(self, rows: int, dim: int | None = None, spread: float = 0.01) -> Table:
        return Table(rows, dim or self.dim, self.embedding_rate, self.embedding_l2, spread)
