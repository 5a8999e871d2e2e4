"""A log of positives, whose rankers learn from what the channels proposed."""

from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest

from jobs import forget, state
from recmill.simulator import simulate
from tests.helpers import (
    SHORT,
    aliases,
    client,
    edit,
    jan,
    lists,
    predictions,
    reopen,
    run_day,
    versions,
)

SETTINGS = SHORT | {
    "events": {"path": "events", "user": "user_id", "item": "item_id", "time": "time"},
    "embeddings": [],
    "recall": ["popular", {"model": "ease", "quota": 30}, "tag"],
    "training": {"days": 3},
    "gate": SHORT["gate"] | {"ndcg_margin": 1},
}


@pytest.fixture(scope="module")
def clicks():
    shop = simulate(100_000, days=10)
    return replace(shop, events=shop.events[shop.events["clicked"] == 1])


@pytest.fixture(scope="module")
def folder(clicks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    replace(clicks, events=clicks.events[clicks.events["time"].dt.day <= 8]).write(
        folder, **SETTINGS
    )
    run_day(folder, jan(8))
    return folder


def test_test_rows_are_candidates_and_unproposed_positives_are_misses(folder, clicks):
    rows, events = (
        predictions(folder, jan(8)),
        clicks.events.astype({"user_id": str, "item_id": str}),
    )
    first = events.groupby(["user_id", "item_id"])["time"].min().dt.day
    known = set(first[first < 8].index.get_level_values(0))
    wanted = {(user, item) for user, item in first[first == 8].index if user in known}
    taken = set(zip(*rows[rows["label"] == 1][["user", "item"]].T.values, strict=True))
    assert taken == wanted & set(zip(rows["user"], rows["item"], strict=True)) != wanted

    def ndcg(own):
        gains = 1 / np.log2(np.arange(2, 12))
        top = own.sort_values("score", ascending=False)["label"][:10].to_numpy()
        return top @ gains / gains[: sum(user == own.name for user, _ in wanted)].sum()

    logged = client(folder).get_run(versions(folder)[0].run_id).data.metrics
    assert logged["positives_missed"] == len(wanted - taken)
    expected = rows.groupby("user")[["label", "score"]].apply(ndcg).mean()
    assert logged["ndcg"] == pytest.approx(expected, rel=0.02)  # Ties are broken by lot.
    assert logged["ndcg"] > logged["popularity_ndcg"]


def test_the_version_holds_the_ranks(folder):
    assert aliases(folder) == {"champion": 1}
    champion, table = (
        mlflow.pyfunc.load_model("models:/shop-ranker@champion"),
        lists(folder, jan(8)),
    )
    assert champion.predict(table[["user", "item"]]) == pytest.approx(table["score"], abs=1e-6)
    rows = predictions(folder, jan(8))
    with state.gathered(reopen(folder), jan(7)) as before:
        again = champion.unwrap_python_model().with_state(before).predict(None, rows)
    assert again == pytest.approx(rows["score"], abs=1e-6)
    absent = champion.predict({"user": ["stranger", "u1"], "item": ["i1", "unknown"]})
    assert (absent < table["score"].median()).all()


def test_the_future_changes_no_list_and_the_champion_is_compared_by_ndcg(folder, clicks, tmp_path):
    events = clicks.events.astype({"item_id": str})
    events.loc[(events["time"].dt.day > 8) & (events["position"] == 1), "item_id"] = "a first"
    replace(clicks, events=events.sample(frac=1, random_state=0)).write(tmp_path, **SETTINGS)
    for day in (9, 8):
        run_day(tmp_path, jan(day))
    pd.testing.assert_frame_equal(predictions(tmp_path, jan(8)), predictions(folder, jan(8)))
    for table in ("recommendations", "similar", "popular"):
        pd.testing.assert_frame_equal(lists(tmp_path, jan(8), table), lists(folder, jan(8), table))

    edit(tmp_path, recommend={"recent_users": 700})
    run_day(tmp_path, jan(10))
    assert "NDCG@10 is" in versions(tmp_path)[2].tags["gate_reason"]
    assert lists(tmp_path, jan(10))["user"].nunique() == events["user_id"].nunique()

    def ranked():
        model = mlflow.pyfunc.load_model("models:/shop-ranker@champion").unwrap_python_model()
        return set(model.state.ranks.users.values.to_pylist())

    assert len(ranked()) == 700
    forget.forget(reopen(tmp_path), [user := min(ranked())])
    assert len(ranked()) == 699
    recall = mlflow.pyfunc.load_model("models:/shop-recall@champion")
    assert set(recall.predict({"user": [user]})["channel"]) == {"popular"}
    assert user not in {*lists(tmp_path, jan(8))["user"], *lists(tmp_path, jan(10))["user"]}
