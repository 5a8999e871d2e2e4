"""What a day's lists may hold: availability, the allow and deny lists, and the cap."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobs import channels, ingest
from jobs.project import Project, once
from jobs.project import log as logger
from models.recall.log import Log, places_in
from models.recall.merge import Rules
from models.recall.popular import Popular
from recmill.days import shift
from recmill.errors import InputError
from recmill.schema import field
from recmill.warehouse import fingerprint


@once
def listed(project: Project, key: str) -> list[str] | None:
    """The ids of `allow` or `deny`."""
    given = getattr(project.config.recommend, key)
    if not isinstance(given, Path):
        return None if given is None else list(given)
    try:
        lines = given.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"recommend.{key}: {given} must be UTF-8 text with one id on each line: {error}"
        ) from None
    return [line.strip() for line in lines if line.strip()]


def _available(project: Project, day: date) -> list[str] | None:
    if not (project.config.items and project.config.items.available):
        return None
    items = ingest.item_column(project, "available", shift(day, 1))
    return list(items.filter(pc.field("available"))["id"].to_pylist())


def digest(project: Project, day: date) -> str:
    return fingerprint(listed(project, "allow"), listed(project, "deny"), _available(project, day))


def popular(project: Project) -> Popular:
    """The channel whose order fills up short lists, and makes a new user's."""
    chosen = [c for c in project.config.channels if c.model == "popular"]
    return Popular.model_validate(chosen[0].options if chosen else {})


def _marked(log: Log, ids: list[str]) -> np.ndarray:
    return places_in(log.items, pa.array(ids, pa.string())) >= 0


def report(project: Project, log: Log) -> None:
    """A list that names no known item is more likely misspelt than meant."""
    for key in ("allow", "deny"):
        ids = listed(project, key)
        if ids and (unknown := sorted(set(ids) - set(log.items.to_pylist()))):
            logger.warning(
                f"recommend.{key}: {len(unknown)} ids are unknown, such as {unknown[0]!r}"
            )


def groups(project: Project, day: date, column: str | None) -> np.ndarray:
    """Each item's category in this column, from 1, or 0 if it has none."""
    log = channels.log_of(project, day)
    if not column:
        return np.zeros(len(log.items), np.int64)
    items = ingest.item_column(project, field("item", column), shift(day, 1))
    codes = pd.factorize(items[1].to_numpy())[0] + 1
    return np.append(codes, 0)[places_in(log.items, items["id"])]


def of(project: Project, day: date) -> Rules:
    log, cap = channels.log_of(project, day), project.config.recommend.cap
    allowed = ~_marked(log, listed(project, "deny") or [])
    for ids in (listed(project, "allow"), _available(project, day)):
        if ids is not None:
            allowed &= _marked(log, ids)
    group = groups(project, day, cap.column if cap else None)
    return Rules(allowed, group, cap.items if cap else 0, popular(project).ranking(log)[0])
