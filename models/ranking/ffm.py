"""Field-aware factorisation machines (Juan et al., 2016)."""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from models.layers import Vectors
from models.ranking.fm import Fm
from models.runtime.encoder import Encoder


class Ffm(Fm):
    """`fm` in which a value has one vector for each other field. It costs their square."""

    space = Fm.space | {"dim": [2, 4, 8]}

    dim: PositiveInt = 4
    """The length of each of those vectors."""
    vector_l2: NonNegativeFloat = 0.005
    """The penalty on a row's vectors, of which it has many."""

    def build(self, encoder: Encoder) -> nn.Module:
        return FfmModule(self, encoder)


def field_aware(vectors: Tensor) -> Tensor:
    """(batch, fields, fields, dim) to (batch,): the sum over i < j of v[i, j] . v[j, i]."""
    count = vectors.shape[1]
    above = torch.ones(count, count, device=vectors.device).triu(1)
    return ((vectors * vectors.transpose(1, 2)).sum(3) * above).sum((1, 2))


class FfmModule(nn.Module):
    def __init__(self, options: Ffm, encoder: Encoder) -> None:
        super().__init__()
        self.shape = count, dim = Vectors(options, encoder, 1).count, options.dim
        self.linear, self.vectors = options.linear(encoder), Vectors(options, encoder, count * dim)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        vectors, _ = self.vectors(dense, ids)
        return self.linear(dense, ids) + field_aware(
            vectors.reshape(-1, self.shape[0], *self.shape)
        )
