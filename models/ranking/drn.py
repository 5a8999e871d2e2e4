"""DRN (Zheng et al., 2018): a duelling double Q-network. Training is its major update.

A step is a visit, its actions are the items shown, and the next state is the user's next visit.
Q is scaled by 1 - discount, so that it lies from 0 to 1 and is learned as a chance is.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from models.layers import Flat, mlp
from models.ranking import Space, Task
from models.ranking.network import Deep, Trained, Weights, log_odds
from models.runtime.encoder import Encoder
from recmill.days import DAY

PAUSE = DAY / 48
"""A longer one ends a visit."""
OF_ACTION = ("item", "similarity", "rank:", "effect of all", "effect of pairs")
"""A feature with none of these in its name is known before an item is chosen."""


class Visits(NamedTuple):
    visit: NDArray
    """Of each row."""
    following: NDArray
    """Of each visit: its user's next, or itself where the log ends first."""
    away: NDArray
    """The days until then; NaN where the log ends first."""

    @classmethod
    def of(cls, events: pa.Table) -> "Visits":
        user, time = pd.factorize(events["user"].to_numpy())[0], events["time"].to_numpy()
        order = np.lexsort((time, user))
        other, pause = np.diff(user[order], prepend=-1) != 0, np.diff(time[order], prepend=0)
        first, visit = np.flatnonzero(begins := other | (pause > PAUSE)), np.empty_like(order)
        visit[order] = begins.cumsum() - 1
        returns = np.append(~other[first[1:]], False)
        away = np.where(returns, np.append(pause[first[1:]], 0) / DAY, np.nan)
        return cls(visit, np.arange(first.size) + returns, away)

    def best(self, chooser: NDArray, valuer: NDArray) -> NDArray:
        """For each row, one network's value of the other's choice in the following visit."""
        order = np.lexsort((-chooser, self.visit))
        chosen = order[self.visit[order].searchsorted(np.arange(self.following.size))]
        return np.asarray(valuer[chosen[self.following[self.visit]]])


class Drn(Deep):
    """It also values an item by what follows it, at some cost in AUC. Its minor updates need
    [live traffic](exploration.md#drn)."""

    space: ClassVar[Space] = Deep.space | {"discount": [0, 0.2, 0.4, 0.6]}

    hidden: list[PositiveInt] = Field([128, 32], min_length=1)
    """The widths of the advantage's layers. The value has one layer, as wide as their last."""
    members: int = Field(2, ge=1)
    """Networks that are averaged. Each values the choices of another, as double Q-learning asks."""
    discount: float = Field(0.4, ge=0, lt=1)
    """The weight of the next visit."""
    comeback: NonNegativeFloat = 0.05
    """The reward for coming back at once, where a click earns 1."""
    comeback_days: PositiveFloat = 1
    """It falls by a factor of e with each so many days away."""
    rounds: NonNegativeInt = 2
    """Of fitted Q-iteration: each looks one visit further. With 0, a warm start changes nothing."""

    def build(self, encoder: Encoder) -> nn.Module:
        return DrnModule(self, encoder)

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        return super().fit(replace(task, is_parent=True), folder)  # Minor updates go on from it.

    def rewards(self, labels: NDArray, visits: Visits) -> NDArray:
        """A user who has not come back by the log's end counts as away for good."""
        back = np.nan_to_num(np.exp(-visits.away / self.comeback_days))[visits.visit]
        return np.asarray((labels + self.comeback * back) / (1 + self.comeback))

    def train_all(self, tasks: list[Task], starts: Sequence[Weights | None]) -> list[Trained]:
        task = tasks[0]
        if not task.events:
            raise ValueError("DRN needs the user and time of each row")
        visits = Visits.of(pa.concat_tables(task.events))
        split, labels = len(task.train_labels), np.append(task.train_labels, task.valid_labels)
        # Training's targets must not see the validation rows' features or times.
        earlier = Visits.of(task.events[0])
        rewards = np.append(
            self.rewards(labels[:split], earlier), self.rewards(labels, visits)[split:]
        )
        trained: list[Trained] = [(self.restored(task.encoder, s), {}) for s in starts if s]
        for _ in range(self.rounds or not trained):
            q = [
                torch.cat([log_odds(network, x) for x in (task.train, task.valid)])
                .sigmoid()
                .numpy()
                for network, _ in trained
            ]
            weights = [network.state_dict() for network, _ in trained] or starts
            trained = []
            for n, (own, start) in enumerate(zip(tasks, weights, strict=True)):
                later = np.full(labels.size, rewards[:split].mean())
                if q:
                    later = visits.best(q[n], q[n - 1])
                    later[:split] = earlier.best(q[n][:split], q[n - 1][:split])
                y = (1 - self.discount) * rewards + self.discount * later
                trained.append(
                    self.train(replace(own, train_labels=y[:split], valid_labels=y[split:]), start)
                )
        return trained


class DrnModule(nn.Module):
    """Q = V(user, context) + A(user, context, item)."""

    of_state: Tensor
    of_items: Tensor

    def __init__(self, options: Drn, encoder: Encoder) -> None:
        super().__init__()
        self.flat = Flat(options, encoder)
        fields = [field["name"] for field in encoder.fields] + ["history"] * self.flat.fields.pooled
        numbers = [number["name"] for number in encoder.numbers]
        names = [
            *np.repeat(fields, options.dim),
            *numbers,
            *(numbers[n] for n in self.flat.numbers.gaps),
        ]
        known = torch.tensor([not any(part in name for part in OF_ACTION) for name in names])
        self.register_buffer("of_state", known.nonzero()[:, 0], persistent=False)
        of_items = (~known[: len(fields) * options.dim]).nonzero()[:, 0]
        self.register_buffer("of_items", of_items, persistent=False)
        self.value = mlp(len(self.of_state), options.hidden[-1:], options.dropout)
        self.hidden = mlp(self.flat.width, options.hidden, options.dropout)[:-1]
        self.head = nn.Linear(options.hidden[-1] + len(of_items), 1)

    def features(self, flat: Tensor) -> Tensor:
        """What the advantage's last layer reads. With the item's vectors among them, a minor
        update can favour a category."""
        return torch.cat([self.hidden(flat).float(), flat.index_select(1, self.of_items)], 1)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        flat = self.flat(dense, ids)
        advantage = self.head(self.features(flat))
        return (self.value(flat.index_select(1, self.of_state)) + advantage).squeeze(1)
