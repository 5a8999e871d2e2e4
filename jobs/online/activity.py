"""What each user did on each day, and an experiment's metrics from that."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from features.events import Extra
from jobs import ingest
from jobs.project import Project
from recmill.config import Config, Experiment, Metric
from recmill.days import span
from recmill.errors import InputError
from recmill.experiments import Outcome

MONTH = 30
ACTIVE = ("daily_active", "monthly_active")


def metrics_of(config: Config, experiment: Experiment) -> list[Metric]:
    names = [*["click"] * config.events.labelled, "positives", "retention", "daily_active"]
    metrics = experiment.metrics or [Metric(name=name) for name in names]
    if Metric(name="click") in metrics and not config.events.labelled:
        raise InputError(f"{experiment.name}: `click` needs `events.label`; use `positives`.")
    return metrics


def extras_of(experiment: Experiment) -> list[Extra]:
    found = {Extra("text", experiment.interleave)} if experiment.interleave else set()
    for metric in experiment.metrics:
        found |= {Extra("condition", text) for text in (metric.rate, metric.per) if text}
        found |= {Extra("number", metric.sum)} if metric.sum else set()
    return sorted(found)


def counts_actives(metric: Metric) -> bool:
    return metric.name in ACTIVE and not (metric.rate or metric.sum or metric.day)


@dataclass(frozen=True)
class Activity:
    """One row for each user and day with events. Days count from the `start` it was read with."""

    users: NDArray
    user: NDArray
    rows: pd.DataFrame

    @classmethod
    def of(
        cls, project: Project, experiment: Experiment, first: date, start: date, last: date
    ) -> "Activity":
        extras, parts = extras_of(experiment), []
        for day, output in ingest.events(project, span(first, last), *extras).items():
            events = ingest.read(output)
            columns = {"events": np.ones(len(events)), "positives": events["label"]}
            for extra in extras:
                if extra.kind == "text":
                    for arm in experiment.arms:
                        own = pc.equal(events[extra.name], arm.name).cast(pa.int8())
                        columns[f"team {arm.name}"] = pc.multiply(own, events["label"])
                else:
                    columns[extra.name] = events[extra.name]
            frame = pa.table(columns).to_pandas().astype(float)
            parts.append(
                frame.groupby(events["user"].to_numpy()).sum().assign(day=(day - start).days)
            )
        if not parts:
            raise InputError(f"The log has no events from {first} to {last}.")
        user, users = pd.factorize((rows := pd.concat(parts)).index, sort=True)
        return cls(users.to_numpy(), user, rows.reset_index(drop=True))

    def _within(self, days: range) -> NDArray:
        return np.asarray(self.rows["day"].between(days.start, days.stop - 1))

    def total(self, column: str, days: range) -> NDArray:
        """For each user."""
        return np.bincount(self.user, self.rows[column] * self._within(days), self.users.size)

    def active_days(self, days: range) -> NDArray:
        return np.bincount(self.user, self._within(days), self.users.size)

    def _retention(self, later: int, days: range) -> Outcome:
        day, within = self.rows["day"].to_numpy(), self._within(days)
        first = np.full(self.users.size, days.stop)
        np.minimum.at(first, self.user[within], day[within])
        back = np.bincount(self.user, within & (day == first[self.user] + later), self.users.size)
        return Outcome(back, first + later < days.stop)

    def _outcome(self, metric: Metric, days: range) -> Outcome:
        if metric.rate:
            per = Extra("condition", metric.per).name if metric.per else "events"
            return Outcome(
                self.total(Extra("condition", metric.rate).name, days), self.total(per, days)
            )
        if metric.day or (metric.name == "retention" and not metric.sum):
            return self._retention(metric.day or 1, days)
        if counts_actives(metric):
            if metric.name == "daily_active":
                return Outcome(self.active_days(days) / max(len(days), 1))
            return Outcome(self.active_days(days[-MONTH:]) > 0)
        if metric.name == "click" and not metric.sum:
            return Outcome(self.total("positives", days), self.total("events", days))
        column = Extra("number", metric.sum).name if metric.sum else metric.name
        return Outcome(self.total(column, days), self.active_days(days) > 0)

    def outcomes(
        self, metric: Metric, days: range, before: int, among: NDArray
    ) -> tuple[NDArray, Outcome, Outcome | None]:
        """Which of some users count, their outcome, and theirs in so many days before day 0.

        They are those who came, as a first visit cannot depend on the arm. Counts of active users
        also take those who came before and then stayed away.
        """
        earlier = range(-before, 0)
        chosen = among & (self.active_days(range(-before * counts_actives(metric), days.stop)) > 0)

        def of(window: range) -> Outcome:
            return Outcome(*(part[chosen] for part in self._outcome(metric, window).arrays()))

        return chosen, of(days), of(earlier) if before else None
