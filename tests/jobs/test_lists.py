"""The published lists of a log of impressions, and all that reads them."""

import json
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
import redis

from jobs import forget, load_redis, lookup, overrides, prune, status
from recmill.errors import InputError
from tests.helpers import (
    SHORT,
    aliases,
    client,
    edit,
    jan,
    lists,
    recmill,
    reopen,
    run_day,
    versions,
)
from tests.production.servers import free_port, running, until

SETTINGS = SHORT | {"recall": None, "recommend": {"k": 20}}


@pytest.fixture(scope="module")
def warm(shop, tmp_path_factory):
    return tmp_path_factory.mktemp("lists")


@pytest.fixture
def folder(warm, shop):
    """The tests share a warehouse, which only saves work."""
    shop.write(warm, **SETTINGS)
    shutil.rmtree(warm / ".recmill" / "out", ignore_errors=True)
    if (warm / ".recmill" / "mlflow.db").exists():
        for model in client(warm).search_registered_models():
            client(warm).delete_registered_model(model.name)
    return warm


def latest(folder):
    return json.loads((folder / ".recmill/out/latest.json").read_text())["lists"]


def test_every_known_user_and_item_has_a_full_list(folder, shop, caplog):
    run_day(folder, jan(8))
    table, past = lists(folder, jan(8)), shop.events[shop.events["time"].dt.day <= 8]
    assert list(table) == ["user", "item", "rank", "score", "channel"]
    assert set(table["user"]) == set(past["user_id"])
    unseen = len(shop.items) - past.groupby("user_id", observed=True)["item_id"].nunique()
    for user, own in table.groupby("user"):
        assert list(own["rank"]) == list(range(1, min(20, unseen[user]) + 1))
        assert own["item"].is_unique and own["score"].is_monotonic_decreasing
    assert table.merge(past, left_on=["user", "item"], right_on=["user_id", "item_id"]).empty
    assert set(table["item"]) - set(past["item_id"]), "no item without events is reached"
    similar = lists(folder, jan(8), "similar")
    assert similar.groupby("source").size().to_dict() == dict.fromkeys(shop.items["item_id"], 20)
    category = shop.items.set_index("item_id")["category"]
    first = similar[similar["rank"] == 1]
    assert (category[first["source"]].to_numpy() == category[first["item"]]).mean() > 0.5

    client(folder)
    champion = mlflow.pyfunc.load_model("models:/shop-ranker@champion")
    assert champion.predict(table[["user", "item"]]) == pytest.approx(table["score"], abs=1e-6)
    assert latest(folder)["ranker"]["version"] == 1
    assert pd.read_parquet(folder / ".recmill/out" / latest(folder)["recommendations"]).equals(
        table
    )
    assert "Lists:        of 2024-01-08, ranked by version 1" in status.report(reopen(folder))

    [version] = versions(folder, "shop-recall")
    logged = client(folder).get_run(version.run_id).data.metrics
    for name in ("popular", "ease", "eges", "merged", "final"):
        for metric in ("recall", "ndcg", "map", "coverage", "gini"):
            assert 0 < logged[f"{name}_{metric}"] <= 1
    assert logged["ease_alone"] < logged["ease_recall"] < logged["candidates_recall"]

    with caplog.at_level("INFO", "recmill"):
        run_day(folder, jan(8))
    assert "Making" not in caplog.text and "Fitting" not in caplog.text

    user = table["user"][0]
    shown = recmill("recommend", user, "-k", 2, cwd=folder).stdout.splitlines()
    assert [line.split()[1::2] for line in shown[2:]] == table[:2][
        ["item", "channel"]
    ].values.tolist()
    assert similar["item"][0] in recmill("similar", similar["source"][0], cwd=folder).stdout
    warehouse, popular = reopen(folder).warehouse, lists(folder, jan(8), "popular")
    assert lookup.for_user(warehouse, "stranger", None)[1].to_pandas().equals(popular)
    with pytest.raises(InputError, match="know no item 'nothing'"):
        lookup.for_item(warehouse, "nothing", None)

    recall = mlflow.pyfunc.load_model("models:/shop-recall@champion")
    found = recall.predict(pd.DataFrame({"user": [user, "stranger"]}))
    assert set(table["item"][table["user"] == user]) < set(found["item"][found["user"] == user])
    assert list(found["item"][found["row"] == 1]) == list(popular["item"])
    one = recall.predict(pd.DataFrame({"items": [["i3"], ["unknown"]]}), params={"k": 5})
    assert list(one["item"]) == [
        *similar["item"][similar["source"] == "i3"][:5],
        *popular["item"][:5],
    ]
    both = recall.predict(pd.DataFrame({"item": ["i3", "i15"]}))
    assert both["item"].is_unique and not {"i3", "i15"} & set(both["item"])
    assert list(both["rank"]) == list(range(1, len(both) + 1)) and len(both) >= 20


def test_users_beyond_the_recent_ones_get_the_same_lists(folder, monkeypatch):
    run_day(folder, jan(8))
    before = lists(folder, jan(8)), lists(folder, jan(8), "similar")
    edit(folder, recommend={"k": 20, "recent_users": 30})
    monkeypatch.setattr("jobs.channels.BATCH", 7)
    run_day(folder, jan(8))
    for found, expected in zip(
        (lists(folder, jan(8)), lists(folder, jan(8), "similar")), before, strict=True
    ):
        assert (found["item"] == expected["item"]).mean() > 0.99  # Rounding settles near ties.


def test_filters(folder, shop):
    items = shop.items.assign(stock=np.arange(len(shop.items)) % 5).set_index("item_id")
    items.to_csv(folder / "items.csv")
    (folder / "deny.txt").write_bytes("\ufeffi1\r\n\r\n i2 \r\n".encode())
    table = {"path": "items.csv", "id": "item_id", "categorical": ["category"]}
    rules = {"allow": list(items.index[:150]), "deny": "deny.txt", "exclude_seen": False}
    cap = {"column": "category", "items": 2}
    edit(folder, items=table | {"available": "stock > 0"}, recommend=rules | {"k": 24, "cap": cap})
    run_day(folder, jan(1))
    allowed = set(items[:150].query("stock > 0").index) - {"i1", "i2"}
    for name in ("recommendations", "similar", "popular"):
        assert set(lists(folder, jan(1), name)["item"]) <= allowed
    found = lists(folder, jan(1)).join(items, on="item")
    assert set(found.groupby(["user", "category"]).size()) == {2}
    assert set(found.groupby("user").size()) == {24}

    # One day is too little history for a ranker.
    assert (latest(folder)["ranked"], latest(folder)["ranker"]) == (False, None)
    assert "the merge alone" in lookup.for_user(reopen(folder).warehouse, found["user"][0], None)[0]

    (folder / "deny.txt").unlink()
    done = recmill("run", "--day", jan(1), cwd=folder)
    assert (done.returncode, "recommend.deny" in done.stderr) == (2, True)


def test_backfills_rollbacks_and_broken_days(folder):
    for day in (8, 9):
        run_day(folder, jan(day))
    eighth = lists(folder, jan(8))
    for day in (7, 8, 7):
        run_day(folder, jan(day))
    assert (latest(folder)["day"], aliases(folder, "shop-recall")) == (
        "2024-01-09",
        {"champion": 2},
    )
    # No old day is ranked by a later day's weights.
    assert [v.tags["ranker"] for v in versions(folder, "shop-recall")] == ["1", "2", "3"]
    assert lists(folder, jan(8)).equals(eighth)

    overrides.rollback(reopen(folder), None)
    assert (latest(folder)["day"], latest(folder)["ranker"]["version"]) == ("2024-01-08", 1)
    run_day(folder, jan(9))
    assert (latest(folder)["day"], latest(folder)["ranker"]["version"]) == ("2024-01-09", 1)

    log, ninth = folder / "events" / "2024-01-09.csv", lists(folder, jan(9))
    whole = log.read_text()
    pd.read_csv(log)[::3].to_csv(log, index=False)
    run_day(folder, jan(9))
    assert latest(folder)["day"] == "2024-01-09" and lists(folder, jan(9)).equals(ninth)
    log.write_text(whole)

    log = folder / "events" / "2024-01-10.csv"
    pd.read_csv(log).eval("clicked = 1 - clicked").to_csv(log, index=False)
    run_day(folder, jan(10))
    assert latest(folder)["day"] == "2024-01-09"
    assert versions(folder, "shop-recall")[-1].tags["sound"] == "False"

    edit(folder, retention={"days": 1})
    prune.prune(reopen(folder), confirmed=True)
    kept = sorted(path.name for path in (folder / ".recmill/out/recommendations").iterdir())
    assert kept == ["day=2024-01-09", "day=2024-01-10"]


def test_a_day_far_ahead_does_not_hold_the_pointer(folder):
    (folder / "events" / "2024-01-11.csv").rename(folder / "late.csv")
    edit(folder, recall=["popular"], embeddings=[], training={"min_positives": 10**6})
    run_day(folder, jan(31))
    (folder / "late.csv").rename(folder / "events" / "2024-01-11.csv")
    run_day(folder, jan(11))
    assert latest(folder)["day"] == "2024-01-11"
    assert aliases(folder, "shop-recall") == {"champion": 2}


@pytest.mark.skipif(not shutil.which("redis-server"), reason="scripts/install-test-tools has Redis")
def test_redis_switches_over_whole_and_follows_rollback_and_forget(folder, tmp_path, monkeypatch):
    port = free_port()
    edit(folder, redis={"url": f"redis://127.0.0.1:{port}/0"})
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with (
        running(command, tmp_path / "redis.log", cwd=tmp_path),
        redis.Redis("127.0.0.1", port) as store,
    ):
        until(lambda: "Ready to accept" in (tmp_path / "redis.log").read_text(), 20, "Redis")

        def holds(day):
            stored = store.hgetall("shop:recommendations")
            found = {u.decode(): [row["item"] for row in json.loads(v)] for u, v in stored.items()}
            expected = lists(folder, jan(day)).groupby("user")["item"].agg(list).to_dict()
            return found == expected and json.loads(store.get("shop:about"))["day"] == str(jan(day))

        run_day(folder, jan(8))
        assert holds(8) and len(json.loads(store.hget("shop:popular", ""))) == 20
        vector = mlflow.pyfunc.load_model("models:/shop-eges@champion").predict({"item": ["i3"]})
        assert np.array_equal(
            np.frombuffer(store.hget("shop:vectors:eges", "i3"), "<f4"), vector[0]
        )

        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(load_redis, "_vectors", lambda uri: (1 / n for n in [0]))
            run_day(folder, jan(9))
        assert holds(8)
        run_day(folder, jan(9))
        assert holds(9) and not store.keys("*loading*")
        overrides.rollback(reopen(folder), None)
        assert holds(8)

        forget.forget(reopen(folder), ["u1"])
        assert holds(8) and not store.hexists("shop:recommendations", "u1")
        (folder / ".recmill" / "forgotten.json").unlink()
