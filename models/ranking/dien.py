"""Deep Interest Evolution Network (Zhou et al., 2019)."""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from models.ranking.din import InterestModule
from models.ranking.network import Deep
from models.runtime import Encoder


class Dien(Deep):
    """For tastes that move: it reads the history in order. The slowest of the rankers."""

    space = Deep.space | {"history": [5, 10, 20], "auxiliary": (0.01, 1)}

    history: PositiveInt = 20
    """How many of the user's latest items it reads, up to `features.history`."""
    auxiliary: NonNegativeFloat = 0.1
    """The weight of the loss for predicting each next item of a history."""

    def build(self, encoder: Encoder) -> nn.Module:
        return InterestModule(self, encoder, Evolution(self.dim))

    def extra_loss(self, module: Any) -> Tensor:
        return super().extra_loss(module) + self.auxiliary * auxiliary_loss(*module.interest.last)


class Augru(nn.Module):
    """A GRU whose update gate is scaled at each step. With scales of 1 it is a plain one."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.w, self.u = nn.Linear(dim, 3 * dim), nn.Parameter(torch.zeros(dim, 3 * dim))

    def reset(self, generator: torch.Generator) -> None:
        nn.init.xavier_uniform_(self.u, generator=generator)

    def forward(self, steps: Tensor, scales: Tensor) -> Tensor:
        """(batch, length, dim) and (batch, length) to the state after each step."""
        dim, state, states = steps.shape[2], torch.zeros_like(steps[:, 0]), []
        for given, scale in zip(
            self.w(steps).unbind(1), scales.unsqueeze(2).unbind(1), strict=True
        ):
            (gates, new), (own_gates, own) = (
                x.split([2 * dim, dim], 1) for x in (given, state @ self.u)
            )
            update, reset = (gates + own_gates).sigmoid().chunk(2, 1)
            state = state + scale * update * (torch.tanh(new + reset * own) - state)
            states.append(state)
        return torch.stack(states, 1)


def auxiliary_loss(interests: Tensor, steps: Tensor, used: Tensor) -> Tensor:
    """Each interest should tell its user's next item from another user's.

    It is summed over the batch's rows, as the log loss is, and averaged over a history.
    """
    row, step = used[:, 1:].nonzero().unbind(1)
    own, following = interests[row, step], steps[row, step + 1]
    other = following.roll(len(row) // 2, 0)
    losses = softplus(-(own * following).sum(1)) + softplus((own * other).sum(1))
    return (losses / used.sum(1)[row]).sum()


class Evolution(nn.Module):
    """A GRU extracts interests, and an AUGRU follows those that bear on the candidate."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.extractor, self.evolver = Augru(dim), Augru(dim)
        self.w = nn.Linear(dim, dim, bias=False)

    def forward(self, steps: Tensor, used: Tensor, candidate: Tensor) -> Tensor:
        with torch.autocast(used.device.type, enabled=False):  # These products are too small.
            interests = self.extractor(steps, used.float())
            bearing = (interests * self.w(candidate).unsqueeze(1)).sum(2)
            # A scale of 0 leaves the state as it is, which is how padding is passed over.
            attention = bearing.masked_fill(~used, -1e9).softmax(1) * used
            self.last = interests, steps, used
            return self.evolver(interests, attention)[:, -1]
