"""`recmill shop visit`: the demo's shoppers, and a stand-in for the system that serves them."""

from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from jobs import latest
from jobs.project import Project, log
from recmill.days import shift
from recmill.errors import InputError
from recmill.experiments import arm_of, team_draft
from recmill.simulator import PAGES, SLOTS, Shop, as_logged, impressions, simulate
from recmill.warehouse import replacing

MARK = ".simulated"
"""In a demo's folder. It holds the size that the shop was simulated at."""
DAYS = 16
SHOWN = PAGES * SLOTS
POSITIONS = np.arange(SHOWN) % SLOTS


def opened(project: Project) -> tuple[Shop, Path]:
    """The shop, and the folder of its log."""
    folder = project.config.folder
    if not ((folder / MARK).exists() and project.config.events.path == folder / "events"):
        raise InputError(
            "This adds made-up events to the log, so it runs only on `recmill demo`'s."
        )
    return simulate(int((folder / MARK).read_text()), DAYS), folder / "events"


def next_day(events: Path) -> date:
    return shift(date.fromisoformat(max(file.stem for file in events.glob("????-??-??.csv"))), 1)


def daily_visits(shop: Shop) -> int:
    return len(shop.events) // DAYS // SHOWN


def write(shop: Shop, events: Path, day: date, parts: list[pd.DataFrame]) -> None:
    rows = as_logged(parts, shop.users["user_id"], shop.items["item_id"], shop.first_day)
    with replacing(events / f"{day}.csv") as draft:
        rows.to_csv(draft, index=False)
    log.info(f"{day}: {len(rows):,} impressions, {rows['clicked'].mean():.1%} clicked")


class Server:
    """Each visit sees the next items of its user's published list."""

    def __init__(self, project: Project) -> None:
        if not (current := latest.lists(project.warehouse)):
            raise InputError("No lists are published; `recmill run` makes them.")
        self.experiments, self.seen = project.config.experiments, Counter[str]()
        self.day, self.lists = current["day"], dict[tuple[str, ...], list[str]]()
        out = project.warehouse.latest.parent
        self.popular = list(pd.read_parquet(out / current["popular"])["item"])
        for table, keys in {
            "recommendations": ["user"],
            "arms": ["user", "experiment", "arm"],
        }.items():
            if table in current:
                grouped = pd.read_parquet(out / current[table]).groupby(keys)["item"]
                self.lists |= {key: list(items) for key, items in grouped}
        self.arms = {key[1:] for key in self.lists}

    def _next(self, user: str, *arm: str) -> list[str]:
        if arm not in self.arms:
            raise InputError(
                f"The lists of {self.day} have none for the arm {arm[1]}. Run the day before"
                f" {arm[0]} starts."
            )
        items = self.lists.get((user, *arm)) or self.popular
        return [items[(self.seen[user] + n) % len(items)] for n in range(SHOWN)]

    def serve(self, user: str, day: date, request: str) -> tuple[list[str], dict[str, list]]:
        """The items, and in an interleaving their teams under its column's name."""
        items, teams = self._next(user), {}
        for experiment in self.experiments:
            if not (own := arm_of(experiment, user, day)):
                continue
            lists = {
                arm.name: self._next(user, experiment.name, arm.name) if arm.version else items
                for arm in experiment.arms
            }
            if experiment.interleave:
                a, b = lists.values()
                drafted = (team_draft(a, b, request) * SHOWN)[:SHOWN]
                items, names = [item for item, _ in drafted], list(lists)
                teams = {
                    experiment.interleave: [
                        None if team is None else names[team] for _, team in drafted
                    ]
                }
            elif lists[own] is not items:
                items, teams = lists[own], {}
        self.seen[user] += SHOWN
        return items, teams


def visit(project: Project, days: int) -> None:
    (shop, events), server = opened(project), Server(project)
    world, ids = shop.world, pd.Index(shop.items["item_id"])
    for _ in range(days):
        day = next_day(events)
        number, rng = (day - shop.first_day).days, np.random.default_rng(day.toordinal())
        user, _, mobile = visits = world.visits(daily_visits(shop), number, rng)
        served = [
            server.serve(name, day, f"{day} {n}")
            for n, name in enumerate(shop.users["user_id"][user])
        ]
        item = np.array([ids.get_indexer(items) for items, _ in served])
        chance = world.chance(user, item, number, mobile, POSITIONS)
        rows = impressions(visits, item, world.clicks(user, item, chance, rng), chance)
        for column in filter(None, (e.interleave for e in project.config.experiments)):
            rows[column] = [team for _, own in served for team in own.get(column, [None] * SHOWN)]
        write(shop, events, day, [rows])
