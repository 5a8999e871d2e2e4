"""Factorisation machines (Rendle, 2010)."""

from torch import Tensor, nn

from models.layers import Vectors, bi_interaction
from models.linear import FirstOrder
from models.ranking.network import Embedded
from models.runtime import Encoder


class Fm(FirstOrder, Embedded):
    """A pair's weight is the product of two vectors, so it scores pairs that it never saw."""

    space = Embedded.space | FirstOrder.linear_space

    def build(self, encoder: Encoder) -> nn.Module:
        return FmModule(self, encoder)


class FmModule(nn.Module):
    def __init__(self, options: Fm, encoder: Encoder) -> None:
        super().__init__()
        self.linear, self.vectors = options.linear(encoder), Vectors(options, encoder)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.linear(dense, ids) + bi_interaction(self.vectors(dense, ids)[0]).sum(1)
