"""Factorisation machines (Rendle, 2010)."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from models.layers import Vectors, bi_interaction
from models.linear import FirstOrder
from models.ranking.network import Embedded
from models.runtime.encoder import Encoder


class Fm(FirstOrder, Embedded):
    """A pair's weight is the product of two vectors, so it scores pairs that it never saw."""

    space = Embedded.space | FirstOrder.linear_space

    vector_l2: NonNegativeFloat = 0.03
    """The penalty on a row's vectors. Unlike `embedding_l2`, it holds common values back too."""
    embedding_l2: NonNegativeFloat = 0.02
    """The penalty on an embedding, each time that a batch touches it."""
    patience: PositiveInt = 6
    """Stop after this many checks with no gain on the validation rows. An epoch has three."""

    def build(self, encoder: Encoder) -> nn.Module:
        return FmModule(self, encoder)


class FmModule(nn.Module):
    def __init__(self, options: Fm, encoder: Encoder) -> None:
        super().__init__()
        self.linear, self.vectors = options.linear(encoder), Vectors(options, encoder)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.linear(dense, ids) + bi_interaction(self.vectors(dense, ids)[0]).sum(1)
