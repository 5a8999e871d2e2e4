"""How well a snapshot predicts links that it was not trained on."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from embeddings.snapshot import Snapshot
from recmill.metrics.scores import NAN, auc

K = 10
MAX_LINKS = 50_000
MAX_QUERIES = 2_000
RARE = 2
"""An item with at most this many training events is rare."""


def evaluate(
    snapshot: Snapshot, links: pa.Table, events: pd.Series, seed: int = 0
) -> dict[str, float]:
    """`links` has source and target; `events` counts training events for every catalogue item.

    Each link is set against the same source with another link's target, so popularity alone scores
    0.5. A pair with an item that has no vector scores as the median pair, which tells nothing.
    """
    rng = np.random.default_rng(seed)
    links = links.sort_by([("source", "ascending"), ("target", "ascending")])
    links = links.take(rng.permutation(len(links))[:MAX_LINKS])
    norms = np.linalg.norm(snapshot.vectors, axis=1, keepdims=True)
    unit = np.vstack(
        [
            snapshot.vectors / norms.clip(1e-12),
            np.full(snapshot.vectors.shape[1], np.nan, np.float32),
        ]
    )
    source, target = (
        pc.index_in(links[end], snapshot.items).fill_null(-1).to_numpy()
        for end in ("source", "target")
    )

    def link_auc(one: np.ndarray, other: np.ndarray) -> float:
        shuffled = rng.permutation(other)
        keep = np.concatenate([np.ones(one.size, bool), (shuffled != one) | (one < 0)])
        scores = np.concatenate([(unit[one] * unit[ends]).sum(1) for ends in (other, shuffled)])
        known = scores[~np.isnan(scores)]
        scores = np.nan_to_num(scores, nan=np.median(known) if known.size else 0)
        return auc(np.repeat([1, 0], one.size)[keep], scores[keep])

    def rare(end: str) -> np.ndarray:
        return events.reindex(links[end].to_numpy(), fill_value=0).to_numpy() <= RARE

    hits = []
    for start in range(0, min(len(links), MAX_QUERIES), 100):
        a, b = source[start : start + 100], target[start : start + 100]
        similar, query = unit[a] @ unit.T, np.arange(a.size)  # (queries, items + 1)
        similar[query, a] = np.nan
        own = similar[query, b]
        hits.append(~np.isnan(own) & ((similar >= own[:, None]).sum(1) <= K))
    return {
        "link_auc": link_auc(source, target),
        "link_auc_rare": link_auc(
            np.concatenate([source[rare("source")], target[rare("target")]]),
            np.concatenate([target[rare("source")], source[rare("target")]]),
        ),
        f"hit_rate_at_{K}": float(np.concatenate(hits).mean()) if hits else NAN,
        "coverage": float(events.index.isin(snapshot.items.to_pandas()).mean())
        if len(events)
        else NAN,
        "items": len(snapshot.items),
        "cold_items": snapshot.cold,
        "links": len(links),
    }
