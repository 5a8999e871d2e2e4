"""The published lists on the retail log, through `recmill run` with default settings.

Lists are made from the events through 2011-09-30, 10-31 and 11-30. The truth is what a known
customer buys for the first time in the next 7 days, new items included. Means of the three.
"""

import subprocess
import sys
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.common import THREADS, Results, data, example
from recmill.metrics.lists import TOP, Hits

DAYS = [date(2011, 9, 30), date(2011, 10, 31), date(2011, 11, 30)]
K = 50


def purchases() -> pd.DataFrame:
    """Each customer's first purchase of each item, read without recmill."""
    lines = pd.read_csv(data("retail") / "online_retail.csv.gz", dtype=str)
    lines = lines[lines["CustomerID"].notna() & (lines["Quantity"].astype(int) > 0)]
    lines = lines.assign(day=pd.to_datetime(lines["InvoiceDate"]).dt.normalize())
    lines = lines.rename(columns={"CustomerID": "user", "StockCode": "item"})
    return lines.groupby(["user", "item"], as_index=False)["day"].min()


def judged(lists: pd.DataFrame, bought: pd.DataFrame, day: date) -> dict[str, float]:
    """`lists` has user, item and rank."""
    ahead = (bought["day"] - pd.Timestamp(day)).dt.days
    truth = bought[ahead.between(1, 7) & bought["user"].isin(bought["user"][ahead <= 0])]
    wanted, right = truth.groupby("user").size(), lists.merge(truth, on=["user", "item"])
    found = np.zeros((wanted.size, K), bool)
    found[wanted.index.get_indexer(right["user"]), right["rank"] - 1] = True
    hits = Hits(found, wanted.to_numpy())
    return {"Recall@50": hits.recall().mean(), "NDCG@10": hits.at(TOP).ndcg().mean()}


def als(bought: pd.DataFrame, day: date) -> pd.DataFrame:
    """implicit's, with the best of three settings that were tried on these days."""
    past = bought[bought["day"] <= pd.Timestamp(day)]
    (user, users), (item, items) = pd.factorize(past["user"]), pd.factorize(past["item"])
    matrix = csr_matrix((np.ones(len(past), np.float32), (user, item)))
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(128, 50, 5, num_threads=THREADS, random_state=0)
        model.fit(matrix, show_progress=False)
    top = model.recommend(np.arange(users.size), matrix, K)[0]
    ranks = np.tile(np.arange(1, K + 1), users.size)
    return pd.DataFrame({"user": users.repeat(K), "item": items[top.ravel()], "rank": ranks})


def published(config: Path, day: date) -> pd.DataFrame:
    command = [sys.executable, "-m", "jobs", "run", "-c", str(config), "--day", str(day)]
    subprocess.run(command, check=True, capture_output=True)
    return pd.read_parquet(config.parent / ".recmill" / "out" / "recommendations" / f"day={day}")


def run() -> Results:
    bought, rows = purchases(), []
    with TemporaryDirectory() as scratch:
        config = example("retail", Path(scratch))
        for day in DAYS:
            rows.append(
                {"lists": "implicit ALS", "day": str(day), **judged(als(bought, day), bought, day)}
            )
            started = time.perf_counter()
            found = judged(published(config, day), bought, day)
            seconds = time.perf_counter() - started
            rows.append({"lists": "recmill", "day": str(day), **found, "seconds": seconds})
    table = pd.DataFrame(rows)
    means = table.groupby("lists", as_index=False).mean(numeric_only=True).assign(day="mean")
    return list(pd.concat([table, means]).round(4).fillna("").to_dict("records"))
