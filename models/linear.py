"""Linear layers over one-hot values, numbers, and crosses of two fields."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, product
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from models.layers import Numbers, field_starts, history_steps, masked_mean, slot_offsets
from models.ranking import Space
from models.runtime.encoder import EMPTY, Encoder
from models.tables import FtrlTable, Table
from recmill.options import Options

NUMBER_SCALE = 0.25
"""Every row has every number, so at the rate that suits rare values their weights would jitter."""

Tables = Callable[..., Table]
"""Makes a table of so many rows."""


class Linear(nn.Module):
    """(dense, ids) to (batch, dim): a row of weights for each value and each number, summed."""

    def __init__(self, encoder: Encoder, tables: Tables, numbers: bool = True) -> None:
        super().__init__()
        self.encoder, self.offsets, self.numbers = encoder, slot_offsets(encoder), Numbers(encoder)
        # An item weighs differently in the history than as the candidate.
        sizes = {field["name"]: field["size"] for field in encoder.fields}
        *starts, end = accumulate(
            (sizes[name] for name in encoder.history["fields"]), initial=field_starts(encoder)[1]
        )
        self.step_offsets = torch.tensor(starts).int()
        self.width = self.numbers.width * numbers
        self.of_numbers, self.table = (
            torch.arange(end, end + self.width).int(),
            tables(end + self.width),
        )

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        own = ids[:, : self.encoder.slots]
        total = (self.table(own + self.offsets) * (own != EMPTY).unsqueeze(2)).sum(1)
        if self.encoder.history["length"]:
            steps = history_steps(self.encoder, ids)
            weights = self.table(steps + self.step_offsets).sum(2)
            total = total + masked_mean(weights, steps[:, :, 0] != EMPTY)
        if self.width:
            # Its result is a log-odds as it stands.
            with torch.autocast(ids.device.type, enabled=False):
                total = total + self.numbers(dense) @ self.table(self.of_numbers) * NUMBER_SCALE
        return total


class Crosses(nn.Module):
    """ids to (batch, 1): a weight for each pair of values. A large cross is hashed."""

    def __init__(
        self, encoder: Encoder, pairs: Iterable[tuple[str, str]], buckets: int, tables: Tables
    ) -> None:
        super().__init__()
        fields = {f["name"]: (f["size"], range(s.start, s.stop)) for f, s in encoder.spans()}
        crossed, rows = [], 0
        for a, b in pairs:
            (size_a, slots_a), (size_b, slots_b) = fields[a], fields[b]
            size = min(size_a * size_b, buckets)
            stride = size_b if size == size_a * size_b else 2_654_435_761
            crossed += [(i, j, stride, size, rows) for i, j in product(slots_a, slots_b)]
            rows += size
        self.crossed = [torch.tensor(column) for column in zip(*crossed, strict=True)]
        self.table = tables(rows)

    def forward(self, ids: Tensor) -> Tensor | float:
        if not self.crossed:
            return 0
        left, right, stride, size, start = self.crossed
        a, b = ids.index_select(1, left), ids.index_select(1, right)  # (batch, pairs of slots)
        rows, used = ((a.long() * stride + b) % size + start).int(), (a != EMPTY) & (b != EMPTY)
        return (self.table(rows) * used.unsqueeze(2)).sum(1)


class FirstOrder(Options):
    """The options of a model's linear part, which FTRL trains."""

    linear_space: ClassVar[Space] = {
        "linear_rate": (0.003, 0.3),
        "l1": (0.01, 30),
        "l2": (0.1, 300),
    }

    linear_rate: PositiveFloat = 0.05
    """FTRL's learning rate, for the linear weights."""
    l1: NonNegativeFloat = 1
    """The higher, the more linear weights are exactly zero."""
    l2: NonNegativeFloat = 1
    """The penalty on their squares."""

    def tables(self) -> Tables:
        return partial(FtrlTable, rate=self.linear_rate, l1=self.l1, l2=self.l2)

    def linear(self, encoder: Encoder) -> nn.Module:
        """(dense, ids) to (batch,), with a bias."""
        return _Affine(Linear(encoder, self.tables()))


class _Affine(nn.Module):
    def __init__(self, weights: Linear) -> None:
        super().__init__()
        self.weights, self.bias = weights, nn.Parameter(torch.zeros(1))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.weights(dense, ids).squeeze(1) + self.bias
