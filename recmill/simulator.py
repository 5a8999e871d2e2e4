"""A simulated shop whose true click probabilities are known.

Shoppers have tastes, and lean toward the category that follows the one they last clicked. Items
have a quality, trend for some days, and keep being launched. Lower positions get fewer clicks.
"""

from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from recmill.days import shift

GOODS = ("Tent", "Pan", "Mug", "Jug", "Vase", "Lamp", "Desk", "Sofa", "Rug", "Hat", "Boot", "Bag")
CATEGORIES = len(GOODS)
TASTE_DIM = 8
PAGES = 3
SLOTS = 4
"""A visit is PAGES pages of SLOTS items."""


@dataclass(frozen=True)
class World:
    """The truth about a shop. Users and items are numbers, and days count from 0."""

    category: NDArray
    style: NDArray  # (items, TASTE_DIM)
    quality: NDArray
    launch: NDArray
    peak: NDArray
    taste: NDArray  # (users, TASTE_DIM)
    eagerness: NDArray
    activity: NDArray
    last_category: NDArray
    """Of each user's last click. `clicks` changes it."""

    def trend(self, day: int, item: NDArray) -> NDArray:
        return np.asarray(1.2 * np.exp(-(((day - self.peak[item]) / 3) ** 2)))

    def visits(self, count: int, day: int, rng: Generator) -> tuple[NDArray, NDArray, NDArray]:
        """Each one's user, its start in seconds from day 0, and whether it is on a phone."""
        user = rng.choice(self.activity.size, count, p=self.activity / self.activity.sum())
        start = day * 86400 + rng.integers(6 * 3600, 23 * 3600, size=count)
        return user, start, rng.random(count) < 0.6

    def chance(
        self, user: NDArray, item: NDArray, day: int, mobile: ArrayLike = 0, position: ArrayLike = 0
    ) -> NDArray:
        """Of a click on each of (visits, slots) items, by (visits,) users. Positions are from 0."""
        following = (self.last_category[user, None] + 1) % CATEGORIES
        return np.asarray(
            expit(
                -1.7
                + (self.eagerness[user] - 0.2 * np.asarray(mobile))[:, None]
                + self.quality[item]
                + self.trend(day, item)
                + 0.3 * np.einsum("vd,vsd->vs", self.taste[user], self.style[item])
                + 0.6 * (self.category[item] == following)
                - 0.5 * np.log1p(position)
            )
        )

    def clicks(self, user: NDArray, item: NDArray, chance: NDArray, rng: Generator) -> NDArray:
        clicked = rng.random(item.shape) < chance
        for hit, shown in zip(clicked.T, item.T, strict=True):
            self.last_category[user[hit]] = self.category[shown[hit]]
        return clicked

    def shifted(self, rng: Generator) -> "World":
        """After a change of fashion, which moves all tastes the same way, as far as they differ."""
        return replace(self, taste=self.taste + rng.normal(size=TASTE_DIM))


def impressions(
    visits: tuple[NDArray, NDArray, NDArray],
    item: NDArray,
    clicked: NDArray,
    chance: NDArray,
    first_slot: int = 0,
) -> pd.DataFrame:
    """Rows of the log, still with numbers for ids and times, from arrays of (visits, slots)."""
    (user, start, mobile), slots = visits, item.shape[1]
    page, position = np.divmod(first_slot + np.arange(slots), SLOTS)
    columns = {
        "user_id": user.repeat(slots),
        "item_id": item,
        "time": start[:, None] + 60 * page + 5 * position,
        "device": mobile.repeat(slots).astype(np.int8),
        "position": np.tile(position + 1, user.size),
        "clicked": clicked.astype(np.int8),
        "probability": chance.round(5),
    }
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def as_logged(
    parts: list[pd.DataFrame], users: ArrayLike, items: ArrayLike, first_day: date
) -> pd.DataFrame:
    """`impressions` in the order of time, with real ids and times."""
    log = pd.concat(parts).sort_values("time", kind="stable", ignore_index=True)
    log["time"] = pd.Timestamp(first_day) + pd.to_timedelta(log["time"], unit="s")
    names = {"user_id": users, "item_id": items, "device": ["desktop", "mobile"]}
    for column, values in names.items():
        log[column] = pd.Categorical.from_codes(log[column], values)
    return log


@dataclass(frozen=True)
class Shop:
    events: pd.DataFrame
    """user_id, item_id, time, device, position, clicked, and the true `probability`."""
    items: pd.DataFrame
    users: pd.DataFrame
    first_day: date
    last_day: date
    world: World

    def write(self, folder: Path, **settings: Any) -> Path:
        """Write a CSV file per day, both tables and a config, and return the config's path."""
        (folder / "events").mkdir(parents=True, exist_ok=True)
        for day, rows in self.events.groupby(self.events["time"].dt.date):
            rows.to_csv(folder / "events" / f"{day}.csv", index=False)
        self.items.to_csv(folder / "items.csv", index=False)
        self.users.to_csv(folder / "users.csv", index=False)
        config = {
            "name": "shop",
            "events": {
                "path": "events",
                "user": "user_id",
                "item": "item_id",
                "time": "time",
                "label": "clicked",
                "context": ["device", "position"],
            },
            "items": {
                "path": "items.csv",
                "id": "item_id",
                "title": "title",
                "categorical": ["category", "brand"],
                "multi": {"tags": "|"},
                "numeric": ["price"],
            },
            "users": {"path": "users.csv", "id": "user_id", "categorical": ["segment"]},
        }
        text = yaml.safe_dump(config | settings, sort_keys=False, default_flow_style=None)
        path = folder / "recmill.yaml"
        path.write_text(f"# A simulated shop: none of this data is real.\n{text}")
        return path


def simulate(
    events: int = 100_000,
    days: int = 15,
    first_day: date = date(2024, 1, 1),
    seed: int = 0,
    size: tuple[int, int] | None = None,
) -> Shop:
    """About `events` impressions over `days` days. `size` is of users and of items."""
    rng = np.random.default_rng(seed)
    n_users, n_items = size or (max(events // 80, 20), max(int(events**0.75 / 10), 4 * CATEGORIES))

    category = np.arange(n_items) % CATEGORIES
    brand = category * 4 + rng.integers(4, size=n_items)
    style = (  # (items, TASTE_DIM)
        rng.normal(size=(CATEGORIES, TASTE_DIM))[category]
        + 0.5 * rng.normal(size=(CATEGORIES * 4, TASTE_DIM))[brand]
        + 0.3 * rng.normal(size=(n_items, TASTE_DIM))
    )
    price = np.round(rng.lognormal(3, 0.8, n_items), 2)
    quality = rng.normal(0, 0.5, n_items) - 0.25 * (np.log(price) - 3)
    launch = np.where(rng.random(n_items) < 0.2, rng.integers(days, size=n_items), 0)
    launch[:CATEGORIES] = 0  # Every shelf has stock from the start.
    peak = np.where(rng.random(n_items) < 0.2, rng.uniform(0, days, n_items), np.inf)
    exposure = rng.lognormal(0, 0.8, n_items)

    segment = rng.integers(5, size=n_users)
    taste = 0.6 * rng.normal(size=(5, TASTE_DIM))[segment] + rng.normal(size=(n_users, TASTE_DIM))
    eagerness = rng.normal(0, 0.5, n_users)
    activity = rng.lognormal(0, 0.8, n_users)
    last_category = rng.integers(CATEGORIES, size=n_users)

    world = World(category, style, quality, launch, peak, taste, eagerness, activity, last_category)

    pages = []
    count = max(round(events / days / PAGES / SLOTS), 1)
    by_category = np.argsort(category, kind="stable")
    shelf_end = np.bincount(category).cumsum() - 1
    for day in range(days):
        trend = world.trend(day, np.arange(n_items))
        reach = (exposure * np.exp(trend) * (launch <= day))[by_category].cumsum()
        shelf = np.concatenate([[0], reach[shelf_end]])  # Each category's stretch of `reach`.
        user, _, mobile = visits = world.visits(count, day, rng)
        for page in range(PAGES):
            # Half of a page follows up on the last click: the same category, or the next.
            related = (
                last_category[user, None] + rng.integers(2, size=(count, SLOTS))
            ) % CATEGORIES
            anywhere = rng.integers(CATEGORIES, size=(count, SLOTS))
            shown = np.where(rng.random((count, SLOTS)) < 0.5, related, anywhere)
            point = rng.uniform(shelf[shown], shelf[shown + 1])
            item = by_category[reach.searchsorted(point, "right")]  # (visits, SLOTS)
            chance = world.chance(user, item, day, mobile, np.arange(SLOTS))
            clicked = world.clicks(user, item, chance, rng)
            pages.append(impressions(visits, item, clicked, chance, page * SLOTS))

    user_ids = [f"u{n}" for n in range(n_users)]
    item_ids = [f"i{n}" for n in range(n_items)]
    log = as_logged(pages, user_ids, item_ids, first_day)
    items = pd.DataFrame(
        {
            "item_id": item_ids,
            "category": [f"c{n}" for n in category],
            "brand": [f"b{n}" for n in brand],
            "tags": ["|".join(f"t{d}" for d in np.flatnonzero(row > 0.8)) for row in style],
            "price": price,
            "title": [f"{GOODS[c]} no. {n}" for n, c in enumerate(category)],
        }
    )
    users = pd.DataFrame({"user_id": user_ids, "segment": [f"s{n}" for n in segment]})
    return Shop(log, items, users, first_day, shift(first_day, days - 1), world)
