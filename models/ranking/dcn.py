"""Deep & Cross (Wang et al., 2017): explicit crosses of a bounded degree, beside an MLP."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from models.layers import Flat
from models.ranking.network import Deep
from models.runtime.encoder import Encoder


class Dcn(Deep):
    """Each cross layer raises the degree by one, at the cost of two vectors."""

    space = Deep.space | {"layers": [1, 2, 3, 4]}

    layers: PositiveInt = 2
    """Cross layers."""

    def cross(self, width: int) -> nn.Module:
        return Cross(width)

    def build(self, encoder: Encoder) -> nn.Module:
        return DcnModule(self, encoder)


class Cross(nn.Module):
    """x0 x^T w + b + x."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.w, self.b = nn.Parameter(torch.zeros(width, 1)), nn.Parameter(torch.zeros(width))

    def forward(self, x0: Tensor, x: Tensor) -> Tensor:
        return x0 * (x @ self.w) + self.b + x


class DcnModule(nn.Module):
    def __init__(self, options: Dcn, encoder: Encoder) -> None:
        super().__init__()
        self.flat = Flat(options, encoder)
        width = self.flat.width
        self.crosses = nn.ModuleList(options.cross(width) for _ in range(options.layers))
        # One last layer over both parts side by side is the sum of a last layer over each.
        self.crossed, self.deep = nn.Linear(width, 1, bias=False), options.mlp(width)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        x = x0 = self.flat(dense, ids)
        for cross in self.crosses:
            x = cross(x0, x)
        return self.crossed(x).squeeze(1).float() + self.deep(x0)
