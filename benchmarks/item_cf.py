"""Item-based CF with 100 neighbours, fitted and then asked for every user's top 50, exactly.

The positives of a simulated shop of 200,000 users and 20,000 items. Recall is of the last day's.
"""

import warnings

import numpy as np
import pyarrow as pa
from implicit.nearest_neighbours import CosineRecommender
from scipy.sparse import csr_matrix

from benchmarks.common import THREADS, Results, timed
from models.recall.evaluation import hits
from models.recall.item_cf import ItemCf
from models.recall.log import Log
from recmill.simulator import simulate

K = 50


def run() -> Results:
    shop = simulate(8_000_000, 20, size=(200_000, 20_000))
    liked = shop.events[shop.events["clicked"] == 1]
    time = liked["time"].dt.as_unit("us").astype("int64").to_numpy()
    columns = {side: liked[f"{side}_id"].astype(str) for side in ("user", "item")}
    events, end = (
        pa.table(columns | {"time": time, "label": liked["clicked"]}),
        time.max() - 86_400 * 10**6,
    )
    log = Log.of(events.filter(time < end), end)
    (users, wanted), everyone = log.wanted(events.filter(time >= end)), np.arange(len(log.users))

    def theirs() -> np.ndarray:
        matrix, model = csr_matrix(log.liked(None), dtype=float), CosineRecommender(100, THREADS)
        with warnings.catch_warnings(action="ignore"):
            model.fit(matrix, show_progress=False)
        return np.asarray(model.recommend(everyone, matrix, K)[0])

    def ours(size: int | None = None) -> np.ndarray:
        return ItemCf(half_life=None, shrink=0).fit(log, 0, THREADS).for_users(everyone[:size], K)

    ours(1)  # It compiles.
    found = {"implicit": timed(theirs), "recmill": timed(ours)}
    return [
        {
            "library": name,
            "seconds": round(seconds, 1),
            "times": round(found["implicit"][1] / seconds, 1),
            "recall": round(hits(lists[users], wanted).recall().mean(), 4),
        }
        for name, (lists, seconds) in found.items()
    ]
