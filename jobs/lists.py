"""Writing a day's lists: each user's, each item's, and the one for a new user."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jobs import channels, rules, scoring
from jobs.champion import Champion
from jobs.latest import About
from jobs.project import Project
from jobs.project import log as logger
from models.recall.lookups import itself
from models.recall.merge import Candidates
from recmill.warehouse import Output

SHIPPED_PAIRS = 5_000_000
"""The registered candidates are cut to about this many in all, but never to under k a user."""


class Writer:
    """Writes `<table>.parquet` files into a folder. Lists are in the order of their ids."""

    def __init__(self, project: Project, day: date, about: About, folder: Path) -> None:
        self.project, self.day, self.about, self.folder = project, day, about, folder
        self.settings = project.config.recommend
        self.log, self.rules = channels.log_of(project, day), rules.of(project, day)
        self.names = pa.array(["popular", *(choice.name for choice in project.config.channels)])

    def _columns(self, found: Candidates) -> dict[str, pa.Array | NDArray]:
        return {
            "item": self.log.items.take(found.item),
            "rank": found.position,
            "score": found.score.astype(float),
            "channel": self.names.take(found.channel + 1),
        }

    def _open(self, table: str, *keys: str) -> pq.ParquetWriter:
        columns = dict.fromkeys([*keys, "item"], pa.string())
        columns |= {"rank": pa.int32(), "score": pa.float64(), "channel": pa.string()}
        schema = pa.schema(columns, self.about.metadata())
        return pq.ParquetWriter(self.folder / f"{table}.parquet", schema)

    def _add(self, file: pq.ParquetWriter, found: Candidates, *ids: pa.Array) -> None:
        columns = [*(own.take(found.owner) for own in ids), *self._columns(found).values()]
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

    def users(self, outputs: dict[str, Output], ranker: Champion | None) -> None:
        """`candidates` in the order of the merge, and `recommendations` in the ranker's."""
        log, k, outputs = self.log, self.settings.k, self._for_everyone(outputs)

        def batches() -> Iterator[tuple[NDArray, Candidates]]:
            for users, found in channels.merged(outputs, "users", np.arange(len(log.users)), log):
                yield users, self.rules.admitted(found, log.excluded[users], k)

        depth = max(k, SHIPPED_PAIRS // len(log.users))
        with self._open("candidates", "user") as file:
            for users, found in batches():
                self._add(file, found.rows(found.position <= depth), log.users.take(users))
        cluster = self.project.config.spark.is_cluster
        with self._open("recommendations", "user") as file:
            done = scoring.scored(self.project, self.day, ranker, batches, self.folder, cluster)
            for number, (users, found) in enumerate(done, 1):
                self._add(file, self.rules.best(found, k), log.users.take(users))
                if number % 10 == 0:
                    logger.info(
                        f"Ranked the lists of {users[-1] + 1:,} of {len(log.users):,} users"
                    )
