"""The recall channels on MovieLens-100K, as a check of each implementation.

Each user's ratings are split 8:1:1 at random, as RecBole does, and the middle part is not used.
Lists take every rating as a positive and rank all other items. A random split has no "later", so
the channels have their default options but for `half_life`, which is off.
"""

import time
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from benchmarks.common import THREADS, Results, movielens
from embeddings.top import first_allowed
from models.recall import CHANNELS, Recall
from models.recall.evaluation import measures
from models.recall.log import Log
from recmill.metrics.lists import TOP

RECBOLE = {"item_cf": 0.2833, "ease": 0.3295, "als": 0.2856, "neural_cf": 0.2856}
"""NDCG@10 of RecBole 1.2.1's ItemKNN, EASE and (twice) BPR, measured apart from this benchmark."""
LISTS: list[tuple[str, dict[str, Any]]] = [
    *((name, {}) for name in ("user_cf", "item_cf", "ease", "als", "mf", "autorec")),
    *(("neural_cf", {"towers": towers}) for towers in ("both", "gmf", "mlp")),
]
RATINGS: list[tuple[str, dict[str, Any]]] = [
    ("mf", {}),
    *(("autorec", {"based": based}) for based in ("user", "item")),
]


def split() -> list[pd.DataFrame]:
    rows = movielens("inter").sample(frac=1, random_state=0)
    rows = rows.rename(columns={"user_id": "user", "item_id": "item"})
    rows = rows.assign(time=rows["timestamp"].astype(int) * 10**6, label=1).astype(
        {"rating": float}
    )
    by_user = rows.groupby("user")
    tenth = by_user.cumcount() // (by_user["user"].transform("size") // 10)
    return [rows[tenth > 1], rows[tenth == 1], rows[tenth == 0]]


def _fitted(name: str, options: dict[str, Any], log: Log) -> tuple[Recall, dict[str, Any]]:
    channel = resolve_name(CHANNELS[name])
    timeless = {"half_life": None} if "half_life" in channel.model_fields else {}
    started = time.perf_counter()
    recall = channel(**options | timeless).fit(log, 0, THREADS)
    title = " ".join([name, *map(str, options.values())])
    return recall, {"channel": title, "fit s": round(time.perf_counter() - started, 1)}


def _places(log: Log, rows: pd.DataFrame) -> tuple[NDArray, NDArray]:
    """An item that training never saw is -1."""
    users, items = (pd.Index(ids.to_pandas()) for ids in (log.users, log.items))
    return users.get_indexer(rows["user"]), items.get_indexer(rows["item"])


def _log(rows: pd.DataFrame) -> Log:
    return Log.of(pa.Table.from_pandas(rows), rows["time"].max())


def lists(train: pd.DataFrame, hidden: pd.DataFrame, test: pd.DataFrame, models: list) -> Results:
    log = _log(train.drop(columns="rating"))
    user, item = _places(log, test)
    item = np.where(item < 0, len(log.items) + np.arange(item.size), item)
    wanted = csr_array((np.ones(user.size), (user, item)))
    user, item = _places(log, hidden)
    barred = csr_array((np.ones((item >= 0).sum()), (user[item >= 0], item[item >= 0])), log.shape)
    results = []
    for name, options in models:
        recall, row = _fitted(name, options, log)
        top = first_allowed(recall.for_users(np.arange(len(log.users)), 100), TOP, barred)
        found = measures(top, wanted, TOP, len(log.items))
        row |= {"Recall@10": round(found["recall"], 4), "NDCG@10": round(found["ndcg"], 4)}
        results.append(row | {"RecBole": RECBOLE.get(name, "")})
    return results


def ratings(train: pd.DataFrame, test: pd.DataFrame, models: list) -> Results:
    log, mean = _log(train), train["rating"].mean()
    user, item = _places(log, test)

    def rmse(predicted: NDArray) -> float:
        errors = np.where(item < 0, mean, predicted).clip(1, 5) - test["rating"]
        return round(float(np.sqrt((errors**2).mean())), 4)

    users, items = np.zeros(len(log.users)), np.zeros(len(log.items))
    for _ in range(20):  # Koren's baseline, by alternating ridge regressions.
        for own, side in ((items, log.item), (users, log.user)):
            left = log.rating - mean - users[log.user] - items[log.item] + own[side]
            own[:] = np.bincount(side, left) / (np.bincount(side) + 3)
    results: Results = [{"channel": "biases only", "RMSE": rmse(mean + users[user] + items[item])}]
    for name, options in models:
        recall, row = _fitted(name, options, log)
        assert recall.rating
        results.append(row | {"RMSE": rmse(recall.rating(user, item))})
    return results


def run() -> Results:
    train, middle, test = split()
    return lists(train, middle, test, LISTS) + ratings(train, test, RATINGS)
