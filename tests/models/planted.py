"""Rows with a planted signal, and a ranker fitted on them."""

from pkgutil import resolve_name

import numpy as np
import pyarrow as pa
from scipy.special import expit

from models import fitting
from models.encoding import fit_encoder
from models.ranking import RANKERS, Task
from models.runtime.model import Model
from models.runtime.state import with_histories
from recmill.config import Config


def table_of(columns, truth, rng, histories=None):
    """Each row has a user of its own, whose history is given newest first."""
    rows = truth.size
    bookkeeping = {
        "time": np.arange(rows),
        "label": (rng.random(rows) < truth).astype(np.int8),
        "learn": np.ones(rows, bool),
    }
    table = pa.table({"user": np.arange(rows).astype(str)} | columns | bookkeeping)
    return with_history(table, histories if histories is not None else [[]] * rows)


def with_history(table, histories):
    lists = pa.array([list(map(str, items)) for items in histories], pa.list_(pa.string()))
    return with_histories(table, pa.table({"user": table["user"], "history:item": lists}))


def planted(rows, seed):
    """A number, a cross of two categories, and a tag each matter. The history does not."""
    rng = np.random.default_rng(seed)
    x, (a, b), tags = (
        rng.normal(size=rows),
        rng.integers(2, size=(2, rows)),
        rng.random((rows, 3)) < 0.4,
    )
    truth = expit(x + 2 * (a == b) + 1.5 * tags[:, 0] - 3)
    columns = {
        "x": np.where(rng.random(rows) < 0.02, np.nan, x).astype(np.float32),
        "item": rng.integers(20, size=rows).astype(str),
        "user:a": a.astype(str),
        "item:b": b.astype(str),
        "item:tags": [list(np.array(["p", "q", "r"])[row]) for row in tags],
    }
    histories = [rng.integers(20, size=n) for n in rng.integers(5, size=rows)]
    return table_of(columns, truth, rng, histories), truth


def ranker(name, **options):
    model = resolve_name(RANKERS[name])
    small = {"members": 1, "batch_size": 128, "history": 3, "hidden": [32, 16]}
    return model(**{k: v for k, v in small.items() if k in model.model_fields} | options)


def fitted(model, folder, rows, parent=None, **training):
    events = {"path": "x", "user": "u", "item": "i", "time": "t"}
    config = Config(name="t", events=events, threads=1, training=training)
    folder.mkdir(exist_ok=True)
    fitting.fit(model, rows, len(rows) // 4, config, folder, parent)
    return Model(folder, 1)


def task_of(train, valid, history=3):
    encoder = fit_encoder(fitting.features_of(train), {}, 10, history)
    parts = [part for t in (train, valid) for part in (encoder.encode(t), np.array(t["label"]))]
    return Task(encoder, *parts, seed=0, threads=1)
