"""Wide & Deep (Cheng et al., 2016): a linear model over crosses, trained jointly with an MLP."""

from functools import partial
from itertools import product
from typing import Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from models.layers import Flat
from models.linear import Crosses, FirstOrder, Linear, Tables
from models.ranking.network import Deep
from models.runtime.encoder import Encoder
from models.tables import Table
from recmill.errors import InputError
from recmill.options import suggest

MAX_DEFAULT_CROSSES = 24


class WideDeep(FirstOrder, Deep):
    """The wide part memorises values and pairs of them; the deep part generalises."""

    space = Deep.space | FirstOrder.linear_space

    crosses: list[tuple[str, str]] | None = None
    """Pairs of fields, such as `[user:segment, item:brand]`. By default, context and user
    attributes with item attributes: the 24 smallest pairs."""
    buckets: PositiveInt = 2**16
    """A cross with more combinations than this is hashed into as many weights."""
    wide_optimizer: Literal["ftrl", "adagrad"] = "ftrl"
    """For the wide weights. Adagrad has no L1."""
    linear_rate: PositiveFloat = 0.003
    """Its learning rate."""

    def pairs(self, encoder: Encoder) -> list[tuple[str, str]]:
        size = {field["name"]: field["size"] for field in encoder.fields}
        if self.crosses is None:
            askers = [name for name in size if name.startswith(("user:", "context:"))]
            pairs = product(askers, (name for name in size if name.startswith("item:")))
            smallest = sorted(pairs, key=lambda pair: size[pair[0]] * size[pair[1]])
            return smallest[:MAX_DEFAULT_CROSSES]
        for name in {name for pair in self.crosses for name in pair} - size.keys():
            raise InputError(f"wide_deep: crosses: no field {name!r}; {suggest(name, list(size))}")
        return self.crosses

    def tables(self) -> Tables:
        adagrad = partial(Table, dim=1, rate=self.linear_rate, l2=self.l2)
        return super().tables() if self.wide_optimizer == "ftrl" else adagrad

    def build(self, encoder: Encoder) -> nn.Module:
        return WideDeepModule(self, encoder)


class WideDeepModule(nn.Module):
    def __init__(self, options: WideDeep, encoder: Encoder) -> None:
        super().__init__()
        self.values = Linear(encoder, options.tables(), numbers=False)
        self.crosses = Crosses(encoder, options.pairs(encoder), options.buckets, options.tables())
        self.flat = Flat(options, encoder)
        self.deep = options.mlp(self.flat.width)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        wide = self.values(dense, ids) + self.crosses(ids)
        return wide.squeeze(1) + self.deep(self.flat(dense, ids))
