"""Deep Crossing (Shan et al., 2016): residual units over the stacked embeddings."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from models.layers import Flat
from models.ranking.network import Embedded
from models.runtime.encoder import Encoder


class DeepCrossing(Embedded):
    """Each unit adds a correction to its input, so depth does not make it harder to train."""

    space = Embedded.space | {"units": [[64], [128, 64], [256, 128, 64], [128] * 5]}

    units: list[PositiveInt] = [128, 64]
    """The inner width of each residual unit."""

    def build(self, encoder: Encoder) -> nn.Module:
        return DeepCrossingModule(self, encoder)


class Residual(nn.Module):
    """x to relu(x + W1 relu(W0 x + b0) + b1)."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.second(torch.relu(self.first(x))))


class DeepCrossingModule(nn.Module):
    def __init__(self, options: DeepCrossing, encoder: Encoder) -> None:
        super().__init__()
        self.flat = Flat(options, encoder)
        units = (Residual(self.flat.width, inner) for inner in options.units)
        self.layers = nn.Sequential(*units, nn.Linear(self.flat.width, 1), nn.Flatten(0))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.layers(self.flat(dense, ids))
