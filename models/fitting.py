"""From a window of rows to a calibrated ranker's folder, the same way for every ranker."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from embeddings.snapshot import Snapshot
from models.encoding import fit_encoder, grown, usual_values, with_room
from models.logistic import fit_platt
from models.ranking import Ranker, Task
from models.runtime.arrays import CHUNK
from models.runtime.encoder import Encoder, Inputs
from models.runtime.formats import MODEL_FORMAT
from models.runtime.model import Model, load_weights
from recmill.config import Config
from recmill.errors import Skip
from recmill.memory import hand_back
from recmill.schema import Schema, numerics

BOOKKEEPING = ["time", "label", "learn", "wanted", "weight"]
"""The columns of a day's rows that are not features. Not every log has the last two."""
STEP = 4 * CHUNK
VALID_POSITIVES = 500
VALID_SHARE = 0.25


def features_of(rows: pa.Table) -> pa.Table:
    return rows.select([name for name in rows.column_names if name not in BOOKKEEPING])


def validation_size(labels: NDArray, last_day_rows: int) -> int:
    """How many of the latest rows validate: the last day's, or more if it has few of a class.

    They never take more than a quarter of the window.
    """
    rarer = min(labels.mean(), 1 - labels.mean())
    enough = max(last_day_rows, VALID_POSITIVES / max(rarer, 1e-9))
    return max(int(min(enough, VALID_SHARE * len(labels))), 1)


def _encoder(ranker: Ranker, train: pa.Table, config: Config, parent: Path | None) -> Encoder:
    least = config.features.min_count
    if parent:
        return grown(Model(parent).encoder, train, least)
    encoder = fit_encoder(train, numerics(config), least, getattr(ranker, "history", 0))
    return with_room(encoder) if config.training.warm_start else encoder


def _encoded(encoder: Encoder, features: pa.Table) -> Inputs:
    """In parts, which keeps the copies small."""
    whole = Inputs._make(
        np.empty((len(features), x.shape[1]), x.dtype) for x in encoder.encode(features[:1])
    )
    for start in range(0, len(features), STEP):
        for target, part in zip(whole, encoder.encode(features.slice(start, STEP)), strict=True):
            target[start : start + STEP] = part
    return whole


def _weights(rows: pa.Table, chosen: NDArray) -> NDArray | None:
    """Their mean is 1 in each class, so that they change the order and not the base rate."""
    if "weight" not in rows.column_names:
        return None
    weights, labels = (rows[name].to_numpy()[chosen] for name in ("weight", "label"))
    means = np.bincount(labels, weights) / np.bincount(labels)
    return np.asarray(weights / means[labels], np.float32)


def fit(
    ranker: Ranker,
    rows: pa.Table,
    last_day_rows: int,
    config: Config,
    folder: Path,
    parent: Path | None = None,
    snapshot: Snapshot | None = None,
) -> dict[str, Any]:
    """`rows` are in time order. Returns facts about the fit."""
    labels, keep = rows["label"].to_numpy(), config.training.keep_negatives
    early = np.arange(len(rows)) < len(rows) - validation_size(labels, last_day_rows)
    # Early stopping sees rows like those of training. Calibration sees the rows as they came.
    kept = (labels == 1) | (np.random.default_rng(config.seed).random(len(rows)) < keep)
    kept &= rows["learn"].to_numpy()
    for part, name in ((kept & early, "earlier"), (kept & ~early, "latest")):
        if np.unique(labels[part]).size < 2:
            raise Skip(f"the {name} rows of the training window lack positives or negatives")

    features, who = features_of(rows), rows.select(["user", "time"])
    train = features.slice(0, int(early.sum()))
    train = train if kept[early].all() else train.filter(kept[early])
    encoder = _encoder(ranker, train, config, parent)
    latest = _encoded(encoder, features.slice(int(early.sum())))
    valid = latest.rows(kept[~early])
    task = Task(
        encoder,
        _encoded(encoder, train),
        labels[kept & early],
        valid,
        labels[kept & ~early],
        config.seed,
        config.workers,
        parent,
        bool(config.training.warm_start) and not parent,
        snapshot,
        (who.filter(kept & early), who.filter(kept & ~early)),
        _weights(rows, kept & early),
        _weights(rows, kept & ~early),
        config.device,
    )
    usual = usual_values(train.select(Schema.of(config).context))
    del rows, features, train  # They take more memory than all that training adds.
    hand_back()
    facts = ranker.fit(task, folder)

    # Calibrate the exported weights, which are the ones that will score.
    weights = load_weights(folder, encoder, config.workers)
    starts = range(0, len(latest.ids), CHUNK)
    raw = np.concatenate([weights(latest.rows(slice(n, n + CHUNK))) for n in starts])
    about = {
        "format": MODEL_FORMAT,
        "layout": encoder.layout,
        "calibration": fit_platt(raw, labels[~early], keep),
        "context": usual,
    }
    (folder / "model.json").write_text(json.dumps(about))
    pq.write_table(encoder.vocabulary, folder / "vocabulary.parquet")
    return facts | {"train_rows": len(task.train_labels), "valid_rows": len(raw)}
