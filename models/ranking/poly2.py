"""A polynomial of degree 2 (Chang et al., 2010), with hashed pairs (Juan et al., 2016)."""

from functools import partial
from itertools import combinations

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from models.linear import Crosses
from models.ranking.lr import Lr
from models.runtime.encoder import Encoder
from models.tables import FtrlTable


class Poly2(Lr):
    """`lr` with a weight for each pair of values of two fields. It knows only those it saw."""

    space = Lr.space | {"pair_rate": (0.03, 10)}

    buckets: PositiveInt = 2**14
    """Two fields with more combinations than this are hashed into as many weights."""
    pair_rate: PositiveFloat = 0.3
    """FTRL's learning rate for the pairs. It is shared out among the pairs of fields."""

    def build(self, encoder: Encoder) -> nn.Module:
        return Poly2Module(self, encoder)


class Poly2Module(nn.Module):
    def __init__(self, options: Poly2, encoder: Encoder) -> None:
        super().__init__()
        pairs = list(combinations((field["name"] for field in encoder.fields), 2))
        rate = options.pair_rate / max(len(pairs), 1)
        tables = partial(FtrlTable, rate=rate, l1=options.l1, l2=options.l2)
        self.linear = options.linear(encoder)
        self.pairs = Crosses(encoder, pairs, options.buckets, tables)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return (self.linear(dense, ids).unsqueeze(1) + self.pairs(ids)).squeeze(1)
