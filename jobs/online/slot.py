"""The exploration slot: a pool for each user, the bandit's choice from it, and its propensity."""

from datetime import date
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jobs import bandit, channels, rules
from jobs.project import Project
from models.recall.log import among
from models.recall.merge import Candidates, Rules
from recmill.bandits.policies import draw
from recmill.days import shift

KINDS = ["new", "tail", "interest"]
HEAD = 0.2
"""The long tail is all but this share of the items, those that were shown most."""
TRIES = 8
"""Draws for each place in a pool, as some are seen or in the list already."""
POOLS = pa.schema(
    dict.fromkeys(["user", "item", "kind"], pa.string())
    | {"propensity": pa.float64(), "chosen": pa.bool_()}
)


class Slot:
    """It writes each pool to `file`: without them, no other policy could be judged later."""

    def __init__(self, project: Project, day: date, limits: Rules, file: Path) -> None:
        config, self.settings = project.config, bandit.settings(project)
        self.log = log = channels.log_of(project, day)
        self.rules, self.k, self.channels = limits, config.recommend.k, len(config.channels)
        self.state, self.policy = bandit.state_of(project, day, log.items), bandit.policy(project)
        self.contexts = bandit.contexts(project, shift(day, 1), log.users)
        self.rng = np.random.default_rng([config.seed, day.toordinal()])

        columns = config.items.categorical if config.items else []
        self.interest = rules.groups(
            project, day, self.settings.interest or next(iter(columns), None)
        )
        liked = log.latest()
        pairs = log.user[liked], self.interest[log.item[liked]]
        self.interests = csr_array(
            (np.ones(liked.size), pairs), (len(log.users), self.interest.max() + 1)
        )
        age = np.pad(log.known_for, (0, len(log.items) - log.known_for.size))
        new, trials = age <= self.settings.new_days, self.state.trials
        kinds = new, ~new & (trials <= np.quantile(trials, 1 - HEAD)), self.interest > 0
        self.kinds = [np.flatnonzero(kind & limits.allowed) for kind in kinds]
        self.writer = pq.ParquetWriter(file, POOLS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.writer.close()

    def _pools(self, users: NDArray, found: Candidates) -> pd.DataFrame:
        """Rows of owner, item, kind and place in the owner's pool."""
        size, group = self.settings.pool, self.rules.group
        owner = np.arange(users.size).repeat(size * TRIES)
        parts = [
            pd.DataFrame({"owner": owner, "item": self.rng.choice(items, owner.size), "kind": kind})
            for kind, items in enumerate(self.kinds)
            if items.size
        ]
        drawn = pd.concat([pd.DataFrame(columns=["owner", "item", "kind"], dtype=int), *parts])
        owner, item, kind = drawn.to_numpy().T

        def counted(columns: NDArray, width: int) -> csr_array:
            return csr_array((np.ones(columns.size), (found.owner, columns)), (users.size, width))

        barred = among(owner, item, self.log.excluded[users] + counted(found.item, group.size))
        barred |= (kind == KINDS.index("interest")) & among(
            owner, self.interest[item], self.interests[users]
        )
        if self.rules.cap:
            full = counted(group[found.item], group.max() + 1) >= self.rules.cap
            barred |= (group[item] > 0) & among(owner, group[item], full)
        pools = (
            drawn[~barred].drop_duplicates(["owner", "item"]).groupby(["owner", "kind"]).head(size)
        )
        pools = pools.sort_values("owner", kind="stable")
        return pools.assign(place=pools.groupby("owner").cumcount())

    def filled(self, users: NDArray, found: Candidates) -> tuple[Candidates, pa.Array]:
        """The lists with their slots, and each row's propensity: null outside the slot."""
        owner, item, kind, place = self._pools(users, found).to_numpy().T
        served, row = np.unique(owner, return_inverse=True)
        offered = np.full((served.size, len(KINDS) * self.settings.pool), -1)
        offered[row, place] = item
        chances = self.policy.chances(self.state, offered, self.rng, self.contexts[users[served]])
        chosen, chance = draw(chances, self.rng)[row] == place, chances[row, place]
        ids = (
            self.log.users.take(users[owner]),
            self.log.items.take(item),
            pa.array(KINDS).take(kind),
        )
        self.writer.write_table(pa.table([*ids, chance, chosen], schema=POOLS))

        starts, ends = (found.owner.searchsorted(served, side) for side in ("left", "right"))
        at = np.minimum(starts + (self.settings.slot or 1) - 1, ends)
        lists = found.inserted(
            at, served, item[chosen], self.channels + kind[chosen], self.state.means[item[chosen]]
        )
        propensity = np.insert(np.full(found.item.size, np.nan), at, chance[chosen])
        kept = lists.position <= self.k
        return lists.rows(kept), pa.array(propensity[kept], from_pandas=True)
