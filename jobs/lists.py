"""Writing a day's lists: each user's, each item's, and the one for a new user."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jobs import champion, channels, rules, scoring
from jobs.champion import Champion
from jobs.latest import About
from jobs.online.arms import Served
from jobs.online.slot import KINDS, Slot
from jobs.project import Project
from jobs.project import log as logger
from models.recall.lookups import itself
from models.recall.merge import Candidates
from recmill.registry import Registry
from recmill.warehouse import Output

SHIPPED_PAIRS = 5_000_000
"""The registered candidates are cut to about this many in all, but never to under k a user."""


class Writer:
    """Writes `<table>.parquet` files into a folder. Lists are in the order of their ids."""

    def __init__(self, project: Project, day: date, about: About, folder: Path) -> None:
        self.project, self.day, self.about, self.folder = project, day, about, folder
        self.settings = project.config.recommend
        self.log, self.rules = channels.log_of(project, day), rules.of(project, day)
        own = (choice.name for choice in project.config.channels)
        self.names = pa.array(["popular", *own, *(f"explore:{kind}" for kind in KINDS)])

    def _columns(self, found: Candidates) -> dict[str, pa.Array | NDArray]:
        return {
            "item": self.log.items.take(found.item),
            "rank": found.position,
            "score": found.score.astype(float),
            "channel": self.names.take(found.channel + 1),
        }

    def _open(self, table: str, *keys: str, **more: pa.DataType) -> pq.ParquetWriter:
        columns = dict.fromkeys([*keys, "item"], pa.string())
        columns |= {"rank": pa.int32(), "score": pa.float64(), "channel": pa.string()}
        schema = pa.schema(columns | more, self.about.metadata())
        return pq.ParquetWriter(self.folder / f"{table}.parquet", schema)

    def _add(
        self, file: pq.ParquetWriter, found: Candidates, *ids: pa.Array, **more: pa.Array
    ) -> None:
        columns = [*(own.take(found.owner) for own in ids), *(self._columns(found) | more).values()]
        file.write_table(pa.table(columns, schema=file.schema))

    def popular(self) -> None:
        nobody = Candidates.merged([np.full((1, 1), -1, np.int32)], [1], len(self.log.items))
        found = self.rules.admitted(nobody, csr_array((1, len(self.log.items))), self.settings.k)
        _, score = rules.popular(self.project).ranking(self.log)
        with self._open("popular") as file:
            self._add(file, replace(found, score=score[found.item]))

    def similar(self, outputs: dict[str, Output]) -> None:
        items, own, k = self.log.items, itself(self.log), self.settings.similar
        with self._open("similar", "source") as file:
            for batch, found in channels.merged(outputs, "items", np.arange(len(items)), self.log):
                best = self.rules.best(self.rules.admitted(found, own[batch], k), k)
                self._add(file, best, items.take(batch))

    def _for_everyone(self, outputs: dict[str, Output]) -> dict[str, Output]:
        """The warehouse keeps only the recent users' proposals: all users' would fill it."""
        if len(self.log.users) <= self.settings.recent_users:
            return outputs
        logger.info(f"Finding candidates for all {len(self.log.users):,} users")
        found = {}
        for choice in self.project.config.channels:
            (folder := self.folder / f"recall-{choice.name}").mkdir()
            found[choice.name] = channels.propose(self.project, self.day, choice, True, folder)
        return found

    def _admitted(self, outputs: dict[str, Output], only: NDArray | None = None) -> scoring.Batches:
        """`only` says of each user whether they are wanted."""
        log = self.log
        for users, found in channels.merged(outputs, "users", np.arange(len(log.users)), log):
            found = self.rules.admitted(found, log.excluded[users], self.settings.k)
            yield users, found if only is None else found.rows(only[users[found.owner]])

    def _ranked(
        self, ranker: Champion | None, batches: Callable[[], scoring.Batches]
    ) -> scoring.Batches:
        cluster = self.project.config.spark.is_cluster
        done = scoring.scored(self.project, self.day, ranker, batches, self.folder, cluster)
        for number, (users, found) in enumerate(done, 1):
            yield users, self.rules.best(found, self.settings.k)
            if number % 10 == 0:
                logger.info(
                    f"Ranked the lists of {users[-1] + 1:,} of {len(self.log.users):,} users"
                )

    def _recommendations(self, outputs: dict[str, Output], ranker: Champion | None) -> None:
        bandit, ids = self.project.config.bandit, self.log.users
        with ExitStack() as stack:
            slot = None
            if bandit and bandit.slot:
                pools = self.folder / "exploration.parquet"
                slot = stack.enter_context(Slot(self.project, self.day, self.rules, pools))
            more = {"propensity": pa.float64()} if slot else {}
            file = stack.enter_context(self._open("recommendations", "user", **more))
            for users, found in self._ranked(ranker, partial(self._admitted, outputs)):
                if slot:
                    found, more["propensity"] = slot.filled(users, found)
                self._add(file, found, ids.take(users), **more)

    def _arms(self, outputs: dict[str, Output], arms: list[Served]) -> None:
        registry, ids = Registry(self.project.config, "ranker"), self.log.users
        with self._open("arms", "user", "experiment", "arm") as file:
            for served in arms:
                logger.info("Ranking the lists of the arm %s", served.arm)
                batches = partial(self._admitted, outputs, served.gets(ids))
                with champion.loaded(registry, served.version, self.folder) as ranker:
                    for users, found in self._ranked(ranker, batches):
                        names = (
                            pa.repeat(n, users.size) for n in (served.experiment.name, served.arm)
                        )
                        self._add(file, found, ids.take(users), *names)

    def users(
        self, outputs: dict[str, Output], ranker: Champion | None, arms: list[Served]
    ) -> None:
        """`candidates` in the order of the merge, and the others in their rankers'."""
        outputs = self._for_everyone(outputs)
        depth = max(self.settings.k, SHIPPED_PAIRS // len(self.log.users))
        with self._open("candidates", "user") as file:
            for users, found in self._admitted(outputs):
                self._add(file, found.rows(found.position <= depth), self.log.users.take(users))
        self._recommendations(outputs, ranker)
        if arms:
            self._arms(outputs, arms)
