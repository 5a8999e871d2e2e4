"""Attentional factorisation machines (Xiao et al., 2017)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from models.layers import Vectors
from models.ranking.fm import Fm
from models.runtime.encoder import Encoder


class Afm(Fm):
    """`fm` that learns how much each pair of fields matters. Its cost grows with their square."""

    space = Fm.space | {"attention": [4, 8, 32]}

    dim: PositiveInt = 8
    """The length of an embedding."""
    attention: PositiveInt = 8
    """The width of the attention network."""

    def build(self, encoder: Encoder) -> nn.Module:
        return AfmModule(self, encoder)


class PairAttention(nn.Module):
    """(batch, fields, dim) to (batch,): p . the sum over i < j of a[i, j] * v[i] * v[j].

    The a are a softmax, over the pairs, of h . relu(W (v[i] * v[j]) + b).
    """

    def __init__(self, fields: int, dim: int, width: int) -> None:
        super().__init__()
        self.left, self.right = torch.triu_indices(fields, fields, 1)
        self.w, self.h = nn.Linear(dim, width), nn.Linear(width, 1, bias=False)
        # The a sum to 1. With p scaled by the number of pairs, it starts out as an FM.
        self.p, self.scale = nn.Parameter(torch.ones(dim)), len(self.left)

    def forward(self, vectors: Tensor) -> Tensor:
        # With the batch last, every operation runs along it, and not along a few dimensions.
        with torch.autocast(vectors.device.type, enabled=False):
            v = vectors.permute(1, 2, 0).contiguous()
            products = v.index_select(0, self.left) * v.index_select(0, self.right)
            both = torch.cat([self.w.weight, self.p[None]]).expand(self.scale, -1, -1) @ products
            hidden, own = both.split([self.w.out_features, 1], 1)  # (pairs, width or 1, batch)
            attention = (
                self.h.weight.expand(self.scale, -1, -1) @ (hidden + self.w.bias[:, None]).relu_()
            )
            return (attention.softmax(0) * own).sum((0, 1)) * self.scale


class AfmModule(nn.Module):
    def __init__(self, options: Afm, encoder: Encoder) -> None:
        super().__init__()
        self.linear, self.vectors = options.linear(encoder), Vectors(options, encoder)
        self.pairs = PairAttention(self.vectors.count, options.dim, options.attention)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.linear(dense, ids) + self.pairs(self.vectors(dense, ids)[0])
