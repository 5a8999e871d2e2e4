"""Deep Interest Network (Zhou et al., 2018): the candidate attends over the user's history."""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from models.layers import Dropout, Fields, Numbers
from models.ranking.network import Deep
from models.runtime.encoder import Encoder


class Din(Deep):
    """For users of several interests: only the items that bear on the candidate count."""

    space = Deep.space | {"history": [10, 20, 50]}

    history: PositiveInt = 20
    """How many of the user's latest items it reads, up to `features.history`."""
    attention: PositiveInt = 32
    """The width of the activation unit."""

    def build(self, encoder: Encoder) -> nn.Module:
        return InterestModule(self, encoder, ActivationUnit(self.dim, self.attention))


class Dice(nn.Module):
    """p x + (1 - p) alpha x, where p is the sigmoid of x as the batch standardises it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    mean: Tensor
    variance: Tensor

    def forward(self, x: Tensor) -> Tensor:
        learning = self.training and len(x) > 1  # One row has no spread.
        standard = nn.functional.batch_norm(
            x, self.mean, self.variance, training=learning, eps=1e-8
        )
        return x * torch.lerp(self.alpha.to(x.dtype), x.new_ones(()), standard.sigmoid())


class ActivationUnit(nn.Module):
    """The sum of the steps, each weighed by a network of it and the candidate, with no softmax."""

    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(nn.Linear(4 * dim, width), Dice(width), nn.Linear(width, 1))

    def forward(self, steps: Tensor, used: Tensor, candidate: Tensor) -> Tensor:
        # Only real steps go through it, so padding does not even enter Dice's statistics.
        place, length = used.flatten().nonzero().flatten(), used.shape[1]
        own = steps.flatten(0, 1).index_select(0, place)
        asked = candidate.index_select(0, place // length)
        weights = self.weigh(torch.cat([own, asked, own - asked, own * asked], 1)).float()
        spread = torch.zeros_like(used.flatten().float()).scatter(0, place, weights.flatten())
        return (spread.reshape(-1, length, 1) * steps).sum(1)


class InterestModule(nn.Module):
    """An MLP over the fields, the numbers, and what `interest` draws from the history."""

    def __init__(self, options: Deep, encoder: Encoder, interest: nn.Module) -> None:
        super().__init__()
        self.fields, self.numbers = Fields(options, encoder, pooled=False), Numbers(encoder)
        self.interest = interest
        sizes = [(self.fields.count + 2) * options.dim + self.numbers.width, *options.hidden]
        layers = (
            layer
            for before, after in pairwise(sizes)
            for layer in (nn.Linear(before, after), Dice(after), Dropout(options.dropout))
        )
        self.deep = nn.Sequential(*layers, nn.Linear(sizes[-1], 1), nn.Flatten(0))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        vectors = self.fields(ids)
        candidate = self.fields.candidate(vectors)
        interest = self.interest(*self.fields.history(ids), candidate)
        parts = [vectors.flatten(1), self.numbers(dense), interest, interest * candidate]
        return self.deep(torch.cat(parts, 1))
