"""Product-based neural networks (Qu et al., 2016)."""

from typing import Literal

import torch
from torch import Tensor, nn

from models.layers import Vectors
from models.ranking.network import Deep
from models.runtime.encoder import Encoder


class Pnn(Deep):
    """The MLP is given the products of the fields, and need not discover them."""

    space = Deep.space | {"product": ["inner", "outer", "both"]}

    product: Literal["inner", "outer", "both"] = "inner"
    """Each pair's inner product, the sum of all pairs' outer products, or both."""

    def build(self, encoder: Encoder) -> nn.Module:
        return PnnModule(self, encoder)


def inner_products(vectors: Tensor, pairs: Tensor) -> Tensor:
    """(batch, fields, dim) to (batch, pairs). A pair (i, j) is given as i * fields + j."""
    return (vectors @ vectors.transpose(1, 2)).flatten(1).index_select(1, pairs)


def outer_products(vectors: Tensor) -> Tensor:
    """(batch, fields, dim) to (batch, dim * dim). The sum over all pairs is that of the sums."""
    total = vectors.sum(1)
    return (total.unsqueeze(2) * total.unsqueeze(1)).flatten(1)


class PnnModule(nn.Module):
    def __init__(self, options: Pnn, encoder: Encoder) -> None:
        super().__init__()
        self.vectors = Vectors(options, encoder)
        self.inner, self.outer = options.product != "outer", options.product != "inner"
        count, dim = self.vectors.count, options.dim
        self.pairs = torch.ones(count, count).triu(1).flatten().nonzero().squeeze(1)
        products = self.inner * len(self.pairs) + self.outer * dim**2
        self.deep = options.mlp(count * dim + self.vectors.numbers.width + products)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        vectors, numbers = self.vectors(dense, ids)
        signals = [vectors.flatten(1), numbers]
        signals += [inner_products(vectors, self.pairs)] if self.inner else []
        signals += [outer_products(vectors)] if self.outer else []
        return self.deep(torch.cat(signals, 1))
