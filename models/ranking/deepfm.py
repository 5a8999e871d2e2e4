"""DeepFM (Guo et al., 2017): an FM and an MLP that share their embeddings."""

import torch
from torch import Tensor, nn

from models.layers import Vectors, bi_interaction
from models.linear import FirstOrder
from models.ranking.network import Deep
from models.runtime.encoder import Encoder


class DeepFm(FirstOrder, Deep):
    """`wide_deep` with an FM as its wide part, so no crosses need choosing."""

    space = Deep.space | FirstOrder.linear_space

    def build(self, encoder: Encoder) -> nn.Module:
        return DeepFmModule(self, encoder)


class DeepFmModule(nn.Module):
    def __init__(self, options: DeepFm, encoder: Encoder) -> None:
        super().__init__()
        self.linear, self.vectors = options.linear(encoder), Vectors(options, encoder)
        self.deep = options.mlp(self.vectors.count * options.dim + self.vectors.numbers.width)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        vectors, numbers = self.vectors(dense, ids)
        fm = self.linear(dense, ids) + bi_interaction(vectors).sum(1)
        return fm + self.deep(torch.cat([vectors.flatten(1), numbers], 1))
