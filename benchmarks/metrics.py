"""Metrics of ten million scored rows, of 100,000 users. Each starts from the same columns."""

import numpy as np
import pandas as pd
import ranx
from sklearn.metrics import roc_auc_score

from benchmarks.common import Results, timed
from recmill import metrics
from recmill.metrics.lists import Hits

ROWS, USERS, K = 10_000_000, 100_000, 10


def pandas_gauc(rows: pd.DataFrame) -> float:
    """From ranks, which is many times faster than applying scikit-learn to each user."""
    ranked = rows.assign(won=rows.groupby("user")["score"].rank() * rows["label"])
    users = ranked.groupby("user").agg(n=("label", "size"), p=("label", "sum"), won=("won", "sum"))
    users = users[(users["p"] > 0) & (users["p"] < users["n"])]
    own = (users["won"] - users["p"] * (users["p"] + 1) / 2) / (
        users["p"] * (users["n"] - users["p"])
    )
    return float(np.average(own, weights=users["n"]))


def ranx_ndcg(rows: pd.DataFrame) -> float:
    named = rows.assign(q_id=rows["user"].astype(str).astype(object), doc_id=rows.index.astype(str))
    qrels, run = (
        ranx.Qrels.from_df(named[named["label"] == 1], score_col="label"),
        ranx.Run.from_df(named),
    )
    found = ranx.evaluate(
        qrels, run, [f"ndcg@{K}", f"recall@{K}", f"map@{K}"], make_comparable=True
    )
    return float(found[f"ndcg@{K}"])


def our_ndcg(rows: pd.DataFrame) -> float:
    user, label, score = (rows[name].to_numpy() for name in ("user", "label", "score"))
    hits = Hits.of_rows(user, label, score, np.bincount(user, label).astype(int), K)
    return float(np.nanmean([hits.ndcg(), hits.recall(), hits.average_precision()], 1)[0])


def run() -> Results:
    rng = np.random.default_rng(0)
    score = rng.random(ROWS)
    label = (rng.random(ROWS) < 0.3 * score).astype(np.int64)
    rows = pd.DataFrame({"user": rng.integers(USERS, size=ROWS), "label": label, "score": score})
    ranx_ndcg(rows[:1000])  # It compiles.
    contests = {
        ("AUC", "scikit-learn"): (
            lambda: roc_auc_score(label, score),
            lambda: metrics.auc(label, score),
        ),
        ("gAUC", "pandas"): (
            lambda: pandas_gauc(rows),
            lambda: metrics.gauc(label, score, rows["user"]),
        ),
        ("NDCG, recall, mAP", "ranx"): (lambda: ranx_ndcg(rows), lambda: our_ndcg(rows)),
    }
    found = []
    for (name, library), pair in contests.items():
        (theirs, slow), (ours, fast) = map(timed, pair)
        found.append(
            {
                "metric": name,
                "peer": library,
                "its value": round(theirs, 6),
                "our value": round(ours, 6),
                "its seconds": round(slow, 2),
                "our seconds": round(fast, 2),
                "times": round(slow / fast, 1),
            }
        )
    return found
