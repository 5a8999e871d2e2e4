"""Logistic regression, by FTRL-Proximal (McMahan et al., 2013)."""

from pydantic import PositiveInt
from torch import nn

from models.linear import FirstOrder
from models.ranking.network import Network
from models.runtime.encoder import Encoder


class Lr(FirstOrder, Network):
    """One weight for each value and number. The smallest and fastest, and easy to read."""

    space = Network.space | FirstOrder.linear_space

    members: PositiveInt | None = 1
    """Its loss has one minimum, so averaging several gains nothing."""

    def build(self, encoder: Encoder) -> nn.Module:
        return self.linear(encoder)
