import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from embeddings import eges
from embeddings.corpus import Corpus
from embeddings.evaluation import evaluate
from embeddings.item2vec import Item2vec
from embeddings.methods import METHODS
from embeddings.snapshot import Snapshot
from jobs.embed import method_of
from recmill.config import Choice

# Two communities, with ids that gensim's own readers would split or take for positions.
GROUPS = [[str(n) for n in range(10)], [f"item {n}" for n in range(10)]]
SIDES = pa.table(
    {
        "id": [*GROUPS[0], *GROUPS[1], "new", "alone", "blank"],
        "kind": ["a"] * 10 + ["b"] * 10 + ["a", "b", None],
        "noise": [[str(n % 2), "all"] for n in range(20)] + [["0"], ["unknown"], None],
    }
)


def corpus_of(visits):
    rows = [
        (f"u{n}", place, n, item, False)
        for n, visit in enumerate(visits)
        for place, item in enumerate(visit)
    ]
    steps = pd.DataFrame(rows, columns=["user", "place", "visit", "item", "held_out"])
    pairs = [(a, b, 1) for visit in visits for a, b in pairwise(visit)]
    edges = pd.DataFrame(pairs, columns=["source", "target", "weight"]).astype(
        {"source": "string", "target": "string"}
    )
    return Corpus.of(pa.table(steps), pa.table(edges), SIDES)


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    return corpus_of(
        [*(list(rng.choice(GROUPS[n % 2], 4, replace=False)) for n in range(200)), ["alone"]]
    )


def cosines(snapshot):
    unit = snapshot.vectors / np.linalg.norm(snapshot.vectors, axis=1, keepdims=True)
    return pd.DataFrame(unit @ unit.T, snapshot.items.to_pylist(), snapshot.items.to_pylist())


@pytest.mark.parametrize(
    "choice",
    [*METHODS, {"model": "deepwalk", "cbow": True}, {"model": "item2vec", "scope": "visit"}],
    ids=str,
)
def test_every_method_finds_the_communities(corpus, choice, tmp_path):
    method = method_of(Choice.model_validate(choice))
    snapshot = method.fit(corpus, 0, 1)
    similar = cosines(snapshot)
    assert set(similar) == {*GROUPS[0], *GROUPS[1]}  # "alone" would only have a random vector.
    assert similar.loc[GROUPS[0], GROUPS[0]].min(axis=None) > similar.loc[GROUPS[0], GROUPS[1]].max(
        axis=None
    )
    assert np.array_equal(snapshot.vectors, method.fit(corpus, 0, 1).vectors)
    snapshot.save(tmp_path)
    assert Snapshot.load(tmp_path).table().equals(snapshot.table())


@pytest.mark.parametrize("name", METHODS)
def test_a_week_with_no_link_gives_an_empty_snapshot(name):
    snapshot = method_of(Choice.model_validate(name)).fit(corpus_of([["a"], ["b"]]), 0, 1)
    assert len(snapshot.covering(SIDES).items) == 0


def test_item2vec_cuts_long_histories_into_equal_pieces():
    sets = Item2vec(max_length=4).sets(corpus_of([list("abcdefghia"), ["z"]]), 0)
    pieces = sorted(sets.tokens[start:end].tolist() for start, end in pairwise(sets.offsets))
    assert pieces == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_eges_builds_cold_items_from_their_side_fields(corpus, tmp_path):
    eges.Eges().fit(corpus, 0, 1).covering(SIDES).save(tmp_path)
    snapshot = Snapshot.load(tmp_path).covering(SIDES)
    table = snapshot.table().to_pandas()
    assert set(table["item"][table["cold"]]) == {"new", "alone"}
    similar = cosines(snapshot)
    assert similar.loc["new", GROUPS[0]].min() > similar.loc["new", GROUPS[1]].max()
    assert similar.loc["alone", GROUPS[1]].min() > similar.loc["alone", GROUPS[0]].max()
    weight = snapshot.sides.values.groupby("field")["weight"].first()
    assert weight["kind"] > weight["noise"]


def test_the_eges_layer_has_the_gradient_of_the_papers_formula():
    import torch

    rng = np.random.default_rng(0)
    table, logits, step = (rng.normal(size=s).astype(np.float32) for s in [(3, 4), (1, 3), 4])
    w, a = torch.tensor(table, requires_grad=True), torch.tensor(logits, requires_grad=True)
    # The id, no value in field 1, and two values in field 2.
    hidden = torch.softmax(a[0, [0, 2]], 0) @ torch.stack([w[0], (w[1] + w[2]) / 2])
    (hidden @ torch.tensor(step)).backward()

    layer = (
        np.array([0, 3]),
        np.arange(3),
        np.array([0, 2, 2]),
        np.float32([1, 0.5, 0.5]),
        table,
        logits,
    )
    mixed, weights = np.empty(4, np.float32), np.empty(3, np.float32)
    eges._mix(0, layer, mixed, weights)
    eges._descend(0, layer, mixed, weights, step)
    np.testing.assert_allclose(mixed, hidden.detach(), atol=1e-6)
    np.testing.assert_allclose(table, (w + w.grad).detach(), atol=1e-6)
    np.testing.assert_allclose(logits, (a + a.grad).detach(), atol=1e-6)


def test_evaluation_of_known_vectors():
    names = [f"i{n}" for n in range(400)]
    snapshot = Snapshot(pa.array(names), np.eye(200, dtype=np.float32).repeat(2, 0))
    events = pd.Series(5, [*names, *(f"x{n}" for n in range(100))])
    twins = evaluate(snapshot, pa.table({"source": names[::2], "target": names[1::2]}), events)
    assert (twins["hit_rate_at_10"], twins["coverage"]) == (1, 0.8)
    assert twins["link_auc"] > 0.98
    assert math.isnan(twins["link_auc_rare"])
    strangers = evaluate(snapshot, pa.table({"source": ["?"] * 200, "target": names[::2]}), events)
    assert (strangers["link_auc"], strangers["link_auc_rare"], strangers["hit_rate_at_10"]) == (
        0.5,
        0.5,
        0,
    )
