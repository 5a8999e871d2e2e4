"""Deep Interest Evolution Network (Zhou et al., 2019)."""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from models.ranking.din import InterestModule
from models.ranking.network import Deep
from models.runtime.encoder import Encoder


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
    """A GRU whose update gate is scaled at each step. With no scales it is a plain one."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.w, self.u = nn.Linear(dim, 3 * dim), nn.Parameter(torch.zeros(dim, 3 * dim))

    def reset(self, generator: torch.Generator) -> None:
        nn.init.xavier_uniform_(self.u, generator=generator)

    def forward(self, steps: Tensor, sizes: list[Any], scales: Tensor | None = None) -> Tensor:
        """The state after each step. All first steps come first, then all second ones, and so on.

        `sizes` says how many there are of each: those of the first so many rows.
        """
        states: list[Tensor] = []
        weights = zip(self.w.weight.chunk(3), self.w.bias.chunk(3), strict=True)
        given = [linear(steps, *own).split(sizes) for own in weights]
        u_update, u_reset, u_new = self.u.chunk(3, 1)
        shares = None if scales is None else scales.split(sizes)
        for n, (update, reset, new) in enumerate(zip(*given, strict=True)):
            state = states[-1][: sizes[n]] if states else torch.zeros_like(new)
            update = update.addmm(state, u_update).sigmoid()
            new = new.addcmul(reset.addmm(state, u_reset).sigmoid(), state @ u_new).tanh()
            states.append(state.lerp(new, update * shares[n] if shares else update))
        return torch.cat(states)


def auxiliary_loss(interests: Tensor, following: Tensor, lengths: Tensor) -> Tensor:
    """Each interest should tell its user's next item from another user's.

    It is summed over the batch's rows, as the log loss is, and averaged over a history.
    """
    other = following.roll(len(following) // 2, 0)
    losses = softplus(-(interests * following).sum(1)) + softplus((interests * other).sum(1))
    return (losses / lengths).sum()


class Evolution(nn.Module):
    """A GRU extracts interests, and an AUGRU follows those that bear on the candidate."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.extractor, self.evolver = Augru(dim), Augru(dim)
        self.w = nn.Linear(dim, dim, bias=False)

    def forward(self, steps: Tensor, used: Tensor, candidate: Tensor) -> Tensor:
        # With the longest histories first, each step needs only the first so many rows.
        lengths, order = used.sum(1).sort(descending=True)
        step, rank = used.index_select(0, order).T.nonzero().unbind(1)
        row, counts = order[rank], used.sum(0)
        place, starts = row * used.shape[1] + step, counts.cumsum(0) - counts
        sizes = list(counts.unbind()) if torch.jit.is_tracing() else counts.tolist()
        with torch.autocast(used.device.type, enabled=False):  # These products are too small.
            own = steps.flatten(0, 1).index_select(0, place)
            interests = self.extractor(own, sizes)
            bearing = (interests * self.w(candidate).index_select(0, row)).sum(1)
            spread = torch.full_like(used.flatten().float(), -1e9).scatter(0, place, bearing)
            attention = spread.reshape(-1, used.shape[1]).softmax(1).flatten()
            states = self.evolver(interests, sizes, attention.index_select(0, place).unsqueeze(1))
        if self.training:
            later = slice(sizes[0], None)
            before = interests.index_select(0, starts[step[later] - 1] + rank[later])
            self.last = before, own[later], lengths[rank[later]]
        # A row with no history ends in the zeros that come first.
        ends = (starts[lengths - 1] + torch.ones_like(lengths).cumsum(0)) * (lengths > 0)
        padded = torch.cat([states.new_zeros(1, states.shape[1]), states])
        return padded.index_select(0, ends.scatter(0, order, ends))
