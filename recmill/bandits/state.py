"""What a bandit knows: sums over the rounds so far, so the states of two days add up."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recmill.experiments.assignment import bucket

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
DIM = 16


def context_of(attributes: Mapping[str, object], dim: int = DIM) -> NDArray:
    """A constant 1, and the attributes' values hashed into the other places, at length 1."""
    vector = np.zeros(dim)
    for name, value in attributes.items():
        if value is not None:
            number = bucket(f"context:{name}", str(value))
            vector[1 + number // 2 % (dim - 1)] += 1 if number % 2 else -1
    vector /= np.linalg.norm(vector) or 1
    vector[0] = 1
    return vector


@dataclass(frozen=True)
class State:
    """Arms are numbered from 0. A context x begins with a constant 1, and may be only that."""

    gram: NDArray
    """(arms, dim, dim): the sum of x x' over an arm's rounds."""
    moment: NDArray
    """(arms, dim): the sum of reward times x."""

    @classmethod
    def empty(cls, arms: int, dim: int = 1) -> "State":
        return cls(np.zeros((arms, dim, dim)), np.zeros((arms, dim)))

    @property
    def trials(self) -> NDArray:
        return self.gram[:, 0, 0]

    @property
    def rewards(self) -> NDArray:
        return self.moment[:, 0]

    @cached_property
    def usual(self) -> float:
        """The mean reward of all arms."""
        return float((self.rewards.sum() + 1) / (self.trials.sum() + 2))

    @cached_property
    def means(self) -> NDArray:
        """Each arm's, drawn toward the usual by one reward's worth of rounds."""
        return np.asarray((self.rewards + 1) / (self.trials + 1 / self.usual))

    @cached_property
    def regression(self) -> tuple[NDArray, NDArray]:
        """Each arm's ridge weights, drawn toward the usual reward, and their covariance."""
        prior = np.eye(self.moment.shape[1])
        inverse = np.linalg.inv(self.gram + prior / self.usual)
        return np.einsum("aij,aj->ai", inverse, self.moment + prior[0]), inverse

    def updated(
        self, arms: ArrayLike, rewards: ArrayLike, contexts: ArrayLike | None = None
    ) -> "State":
        """With more rounds: each one's arm, reward from 0 to 1, and context."""
        arm, reward = np.atleast_1d(arms).astype(int), np.atleast_1d(rewards).astype(float)
        size, dim = self.moment.shape
        x = np.ones((arm.size, 1)) if contexts is None else np.atleast_2d(contexts)
        if not ((reward >= 0) & (reward <= 1)).all():
            raise ValueError("rewards must lie from 0 to 1")
        if x.shape != (arm.size, dim) or (x[:, 0] != 1).any():
            raise ValueError(
                f"each round needs a context of {dim} numbers, of which the first is 1"
            )
        if ((arm < 0) | (arm >= size)).any():
            raise ValueError(f"arms are numbered from 0 to {size - 1}")
        gram, moment = self.gram.copy(), self.moment.copy()
        for i in range(dim):
            moment[:, i] += np.bincount(arm, x[:, i] * reward, size)
            for j in range(i + 1):
                gram[:, i, j] += np.bincount(arm, x[:, i] * x[:, j], size)
                gram[:, j, i] = gram[:, i, j]
        return State(gram, moment)

    def table(self, items: ArrayLike) -> "pa.Table":
        """A row for each arm, as `out/bandit/` holds it."""
        import pyarrow as pa

        columns = {"item": items, "trials": self.trials, "rewards": self.rewards}
        for name, sums in (("gram", self.gram), ("moment", self.moment)):
            columns[name] = pa.FixedSizeListArray.from_arrays(sums.ravel(), np.prod(sums.shape[1:]))
        return pa.table(columns, metadata={"format": str(FORMAT)})

    @classmethod
    def read(cls, path: str | Path) -> tuple[list[str], "State"]:
        """The item of each arm, and the state, from a published file or its folder."""
        import pyarrow.parquet as pq

        table = pq.read_table(path, partitioning=None)
        if int(table.schema.metadata[b"format"]) > FORMAT:
            raise ValueError(f"{path} was written by a newer recmill; upgrade to read it.")
        gram, moment = (table[n].combine_chunks().flatten().to_numpy() for n in ("gram", "moment"))
        dim = table["moment"].type.list_size
        return table["item"].to_pylist(), cls(gram.reshape(-1, dim, dim), moment.reshape(-1, dim))
