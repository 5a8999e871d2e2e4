"""LS-PLM (Gai et al., 2017): a mixture of logistic regressions under a softmax gate."""

from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from models.linear import FirstOrder, Linear
from models.ranking.network import Network
from models.runtime.encoder import Encoder


class LsPlm(FirstOrder, Network):
    """Piecewise linear, and sparse: L1 zeroes single weights, and L2,1 all of a feature's."""

    space = Network.space | FirstOrder.linear_space | {"pieces": [2, 4, 8, 12], "l21": (0.01, 30)}

    pieces: PositiveInt = 8
    """The regressions that are mixed."""
    linear_rate: PositiveFloat = 0.1
    """FTRL's learning rate, for the gate and the pieces."""
    l1: NonNegativeFloat = 0.1
    """The higher, the more weights are exactly zero."""
    l21: NonNegativeFloat = 1
    """The higher, the more features have no weight at all."""

    def build(self, encoder: Encoder) -> nn.Module:
        return LsPlmModule(self, encoder)


def mixture(gate: Tensor, pieces: Tensor) -> Tensor:
    """Two of (batch, m) to the log-odds of the sum of softmax(gate) * sigmoid(pieces)."""
    return (gate + logsigmoid(pieces)).logsumexp(1) - (gate + logsigmoid(-pieces)).logsumexp(1)


class LsPlmModule(nn.Module):
    def __init__(self, options: LsPlm, encoder: Encoder) -> None:
        super().__init__()
        tables = partial(options.tables(), dim=2 * options.pieces, l21=options.l21)
        self.linear, self.bias = (
            Linear(encoder, tables),
            nn.Parameter(torch.zeros(2 * options.pieces)),
        )

    def reset(self, generator: torch.Generator) -> None:
        """All weights start at zero, so only their biases set the pieces apart."""
        nn.init.normal_(self.bias, generator=generator)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return mixture(*(self.linear(dense, ids) + self.bias).clamp(-30, 30).chunk(2, 1))
