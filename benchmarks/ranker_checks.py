"""Five rankers on MovieLens-100K's raw fields, as a check of each implementation.

The label is a rating of 4 or more. Rows are split 8:1:1 at random, as RecBole does. The options
are the defaults, with one network each. There is no state, and so none of the pipeline's features.
"""

from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from benchmarks.common import THREADS, Results, movielens
from models import fitting
from models.ranking import RANKERS
from models.runtime.model import Model
from recmill.config import Config
from recmill.metrics import auc

RECBOLE = {"lr": 0.7662, "fm": 0.7830, "wide_deep": 0.7849, "deepfm": 0.7861, "dcn": 0.7897}
"""Of RecBole 1.2.1 with its defaults, measured apart from this benchmark."""
FIT, VALID = 90_000, 10_000


def rows() -> pa.Table:
    joined = movielens("inter").merge(movielens("user")).merge(movielens("item"))
    joined = joined.sample(frac=1, random_state=0)
    time = joined["timestamp"].astype(int)
    columns = {"user": joined["user_id"], "item": joined["item_id"], "time": time}
    columns |= {f"user:{name}": joined[name] for name in ("age", "gender", "occupation")}
    columns |= {"item:year": joined["release_year"], "item:genres": joined["class"].str.split()}
    columns["context:timestamp"] = (time - time.min()).astype(np.float32)
    columns["label"] = (joined["rating"].astype(float) >= 4).astype(np.int8)
    return pa.table(columns | {"learn": np.ones(len(joined), bool)})


def measure(name: str, fit: pa.Table, test: pa.Table, **options: object) -> float:
    time = {"column": "timestamp", "transform": "none"}
    events = {"path": "", "user": "u", "item": "i", "time": "t", "numeric": [time]}
    config = Config.model_validate({"name": "check", "events": events, "threads": THREADS})
    with TemporaryDirectory() as folder:
        fitting.fit(
            resolve_name(RANKERS[name])(members=1, **options), fit, VALID, config, Path(folder)
        )
        return round(auc(test["label"], Model(folder).score(test)), 4)


def run() -> Results:
    table = rows()
    return [
        {"ranker": name, "AUC": measure(name, table[:FIT], table[FIT:]), "RecBole": theirs}
        for name, theirs in RECBOLE.items()
    ]
