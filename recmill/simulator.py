"""A simulated shop whose true click probabilities are known.

Shoppers have tastes, and lean toward the category that follows the one they last clicked. Items
have a quality, trend for some days, and keep being launched. Lower positions get fewer clicks.
"""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit

from recmill.days import shift

GOODS = ("Tent", "Pan", "Mug", "Jug", "Vase", "Lamp", "Desk", "Sofa", "Rug", "Hat", "Boot", "Bag")
CATEGORIES = len(GOODS)
TASTE_DIM = 8
PAGES = 3
SLOTS = 4
"""A visit is PAGES pages of SLOTS items."""


@dataclass(frozen=True)
class Shop:
    events: pd.DataFrame
    """user_id, item_id, time, device, position, clicked, and the true `probability`."""
    items: pd.DataFrame
    users: pd.DataFrame
    first_day: date
    last_day: date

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
    events: int = 100_000, days: int = 15, first_day: date = date(2024, 1, 1), seed: int = 0
) -> Shop:
    """About `events` impressions over `days` days. Users and items grow in number with them."""
    rng = np.random.default_rng(seed)
    n_users, n_items = max(events // 80, 20), max(int(events**0.75 / 10), 4 * CATEGORIES)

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

    pages = []
    visits = max(round(events / days / PAGES / SLOTS), 1)
    position = np.arange(SLOTS)
    by_category = np.argsort(category, kind="stable")
    shelf_end = np.bincount(category).cumsum() - 1
    for day in range(days):
        trend = 1.2 * np.exp(-(((day - peak) / 3) ** 2))
        reach = (exposure * np.exp(trend) * (launch <= day))[by_category].cumsum()
        shelf = np.concatenate([[0], reach[shelf_end]])  # Each category's stretch of `reach`.
        user = rng.choice(n_users, visits, p=activity / activity.sum())
        start = day * 86400 + rng.integers(6 * 3600, 23 * 3600, size=visits)
        mobile = rng.random(visits) < 0.6
        for page in range(PAGES):
            last = last_category[user, None]
            # Half of a page follows up on the last click: the same category, or the next.
            related = (last + rng.integers(2, size=(visits, SLOTS))) % CATEGORIES
            anywhere = rng.integers(CATEGORIES, size=(visits, SLOTS))
            shown = np.where(rng.random((visits, SLOTS)) < 0.5, related, anywhere)
            point = rng.uniform(shelf[shown], shelf[shown + 1])
            item = by_category[reach.searchsorted(point, "right")]  # (visits, SLOTS)
            probability = expit(
                -1.7
                + (eagerness[user] - 0.2 * mobile)[:, None]
                + quality[item]
                + trend[item]
                + 0.3 * np.einsum("vd,vsd->vs", taste[user], style[item])
                + 0.6 * (category[item] == (last + 1) % CATEGORIES)
                - 0.5 * np.log1p(position)
            )
            clicked = rng.random(item.shape) < probability
            for slot in position:
                last_category[user[clicked[:, slot]]] = category[item[clicked[:, slot], slot]]
            columns = {
                "user_id": user.repeat(SLOTS),
                "item_id": item,
                "time": start[:, None] + 60 * page + 5 * position,
                "device": mobile.repeat(SLOTS).astype(np.int8),
                "position": np.tile(position + 1, visits),
                "clicked": clicked.astype(np.int8),
                "probability": probability.round(5),
            }
            pages.append(pd.DataFrame({name: c.ravel() for name, c in columns.items()}))

    user_ids = [f"u{n}" for n in range(n_users)]
    item_ids = [f"i{n}" for n in range(n_items)]
    log = pd.concat(pages).sort_values("time", kind="stable", ignore_index=True)
    log["time"] = pd.Timestamp(first_day) + pd.to_timedelta(log["time"], unit="s")
    names = {"user_id": user_ids, "item_id": item_ids, "device": ["desktop", "mobile"]}
    for column, values in names.items():
        log[column] = pd.Categorical.from_codes(log[column], values)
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
    return Shop(log, items, users, first_day, shift(first_day, days - 1))
