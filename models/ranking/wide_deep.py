"""Wide & Deep (Cheng et al., 2016): a linear model over crosses, trained jointly with an MLP."""

from itertools import product
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from models.layers import Fields, Numbers, mlp, slot_offsets
from models.ranking.network import Network
from models.runtime import EMPTY, Encoder
from models.tables import FtrlTable, Table
from recmill.errors import InputError
from recmill.options import suggest

MAX_DEFAULT_CROSSES = 24


class WideDeep(Network):
    """The wide part memorises values and pairs of them; the deep part generalises."""

    hidden: list[PositiveInt] = [256, 128]
    """The widths of the deep layers."""
    dropout: float = Field(0, ge=0, lt=1)
    """After each deep layer."""
    crosses: list[tuple[str, str]] | None = None
    """Pairs of fields, such as `[user:segment, item:brand]`. By default, context and user
    attributes with item attributes: the 24 smallest pairs."""
    buckets: PositiveInt = 2**16
    """A cross with more combinations than this is hashed into as many weights."""
    wide_optimizer: Literal["ftrl", "adagrad"] = "ftrl"
    """For the wide weights."""
    wide_rate: PositiveFloat = 0.003
    """Its learning rate."""
    l1: NonNegativeFloat = 1
    """With FTRL: the higher, the more wide weights are exactly zero."""
    l2: NonNegativeFloat = 1
    """The penalty on wide weights."""

    def pairs(self, encoder: Encoder) -> list[tuple[str, str]]:
        size = {field["name"]: field["size"] for field in encoder.fields}
        if self.crosses is None:
            askers = [name for name in size if name.startswith(("user:", "context:"))]
            pairs = product(askers, (name for name in size if name.startswith("item:")))
            return sorted(pairs, key=lambda pair: size[pair[0]] * size[pair[1]])[
                :MAX_DEFAULT_CROSSES
            ]
        for name in {name for pair in self.crosses for name in pair} - size.keys():
            raise InputError(f"wide_deep: crosses: no field {name!r}; {suggest(name, list(size))}")
        return self.crosses

    def build(self, encoder: Encoder) -> nn.Module:
        return WideDeepModule(self, encoder)


class Wide(nn.Module):
    """ids (batch, slots) to the sum of a weight for each value and each crossed pair of values."""

    def __init__(self, options: WideDeep, encoder: Encoder) -> None:
        super().__init__()
        self.offsets, rows = slot_offsets(encoder)
        fields = {f["name"]: (f["size"], range(s.start, s.stop)) for f, s in encoder.spans()}
        crossed = []
        for a, b in options.pairs(encoder):
            (size_a, slots_a), (size_b, slots_b) = fields[a], fields[b]
            size = min(size_a * size_b, options.buckets)
            stride = size_b if size == size_a * size_b else 2_654_435_761
            crossed += [(i, j, stride, size, rows) for i, j in product(slots_a, slots_b)]
            rows += size
        self.crossed = [torch.tensor(column) for column in zip(*crossed, strict=True)]
        if options.wide_optimizer == "ftrl":
            self.table: Table = FtrlTable(rows, options.wide_rate, options.l1, options.l2)
        else:
            self.table = Table(rows, 1, options.wide_rate, options.l2)

    def forward(self, ids: Tensor) -> Tensor:
        rows, used = ids + self.offsets, ids != EMPTY
        if self.crossed:
            left, right, stride, size, start = self.crossed
            a, b = ids.index_select(1, left), ids.index_select(1, right)  # (batch, pairs of slots)
            rows = torch.cat([rows, ((a.long() * stride + b) % size + start).int()], 1)
            used = torch.cat([used, (a != EMPTY) & (b != EMPTY)], 1)
        return (self.table(rows).squeeze(2) * used).sum(1)


class WideDeepModule(nn.Module):
    def __init__(self, options: WideDeep, encoder: Encoder) -> None:
        super().__init__()
        self.wide = Wide(options, encoder)
        self.fields = Fields(encoder, options.dim, options.embedding_rate, options.embedding_l2)
        self.numbers = Numbers(encoder)
        width = len(encoder.fields) * options.dim + self.numbers.width
        self.deep = mlp(width, options.hidden, options.dropout)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        features = torch.cat([self.fields(ids).flatten(1), self.numbers(dense)], 1)
        return self.wide(ids) + self.deep(features).squeeze(1)
