"""Neural factorisation machines (He and Chua, 2017)."""

from pydantic import PositiveInt
from torch import Tensor, nn

from models.layers import Vectors, bi_interaction
from models.linear import FirstOrder
from models.ranking.network import Deep
from models.runtime.encoder import Encoder


class Nfm(FirstOrder, Deep):
    """An MLP reads the pooled products that `fm` only sums. It is small for a deep model."""

    space = Deep.space | FirstOrder.linear_space

    hidden: list[PositiveInt] = [64]
    """The widths of the deep layers."""

    def build(self, encoder: Encoder) -> nn.Module:
        return NfmModule(self, encoder)


class NfmModule(nn.Module):
    def __init__(self, options: Nfm, encoder: Encoder) -> None:
        super().__init__()
        self.linear, self.vectors = options.linear(encoder), Vectors(options, encoder)
        self.deep = options.mlp(options.dim)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.linear(dense, ids) + self.deep(bi_interaction(self.vectors(dense, ids)[0]))
