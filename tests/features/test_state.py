"""Spark's state and the runtime's join, against the same sums done naively."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jobs import features, graph, state
from models.logistic import fit_logistic
from models.runtime.state import State
from tests.helpers import jan, project

ITEMS = "id,tags,v\ni0,x|y,1 0\ni1,y,0 1\ni2,,3 3\n"
TAGS = {"i0": ["x", "y"], "i1": ["y"]}


def logit(p):
    return math.log(p / (1 - p))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    rng = np.random.default_rng(0)
    seconds = rng.choice(6 * 86400, 150, replace=False)
    log = pd.DataFrame(
        {
            "u": rng.choice(["u0", "u1", "u2"], 150),
            "i": rng.choice(["i0", "i1", "i2", "i3"], 150),
            "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s"),
            "y": rng.integers(2, size=150),
        }
    )
    opened = project(
        tmp_path_factory.mktemp("state"),
        {"log.csv": log.to_csv(index=False), "items.csv": ITEMS},
        {"label": "y"},
        items={"path": "items.csv", "id": "id", "multi": {"tags": "|"}, "vectors": ["v"]},
        features={"windows": [1, 3], "history": 4},
    )
    return opened, log


def test_features_come_from_the_window_before_the_rows_day(world):
    opened, log = world
    rows = features.read(features.rows(opened, [jan(5)])[jan(5)]).to_pylist()
    assert len(rows) == (log["t"].dt.day == 5).sum()
    past = log[log["t"].dt.day.between(2, 4)]
    base = logit((past["y"].sum() + 0.5) / (len(past) + 1))

    def lift(own, expected):
        prior = 1 / (1 + math.exp(-expected))
        return logit((own["y"].sum() + 10 * prior) / (len(own) + 10)) - expected

    for row in rows:
        user, item = past[past["u"] == row["user"]], past[past["i"] == row["item"]]
        pair = user[user["i"] == row["item"]]
        tagged = [
            sum(tag in TAGS.get(i, []) for i in user["i"]) for tag in TAGS.get(row["item"], [])
        ]
        expected = {
            "user count 3d": math.log1p(len(user)),
            "item count 1d": math.log1p((item["t"].dt.day == 4).sum()),
            "item rate": lift(item, base),
            "user x item rate": lift(pair, base + lift(user, base) + lift(item, base)),
            "user x item:tags count 3d": math.log1p(np.mean(tagged or [0])),
            "days since user": math.log1p(
                (pd.Timestamp(jan(5)) - user["t"].max()) / pd.Timedelta(days=1)
            ),
            "hour of day": pd.Timestamp(row["time"], unit="us").hour,
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_histories_hold_the_latest_positives_newest_first(world):
    opened, log = world
    with state.gathered(opened, jan(4)) as folder:
        found = State(folder).histories(pa.array(["u0", "u1", "u2"])).to_pandas()
    past = log[log["t"].dt.day.between(2, 4) & (log["y"] == 1)].sort_values("t", ascending=False)
    past = past.assign(day=past["t"].dt.day).drop_duplicates(["u", "i", "day"])
    assert found.set_index("user")["history:item"].map(list).to_dict() == {
        user: list(own["i"][:4]) for user, own in past.groupby("u")
    }


@pytest.mark.parametrize("day", [jan(4), jan(20)], ids=["full", "empty"])
def test_unknown_ids_have_no_evidence(world, day):
    with state.gathered(world[0], day) as folder:
        rows = pa.table({"user": ["new", "new"], "item": ["new", "i2"], "time": [0, 0]})
        unknown, listed = State(folder).join(rows).to_pylist()
    assert (unknown["user count 3d"], unknown["item:tags"]) == (0, None)
    assert unknown["user x item rate"] == pytest.approx(0, abs=1e-6)
    assert math.isnan(unknown["days since item"])
    assert math.isnan(listed["mean similarity in item:v"])
    assert (listed["item:v[0]"], listed["item:v[1]"]) == (3, 3)


def test_rows_of_unlisted_items_are_kept_and_counted(world):
    opened, log = world
    unlisted = ((log["t"].dt.day == 5) & (log["i"] == "i3")).sum()
    assert features.rows(opened, [jan(5)])[jan(5)].meta["notes"] == {
        "rows_of_unlisted_items": unlisted
    }


def test_edges_stay_within_one_visit_of_one_user(tmp_path):
    steps = [
        "1,a,10:00,1",
        "1,b,10:01,1",
        "2,c,10:02,1",
        "2,x,10:03,0",
        "2,d,10:04,1",
        "2,d,10:05,1",
        "2,a,13:00,1",
        "2,b,13:01,1",
    ]
    log = "u,i,t,y\n" + "\n".join(step.replace(",1", ",2024-01-03 1", 1) for step in steps)
    opened = project(tmp_path, {"log.csv": log}, {"label": "y"}, graph={"holdout": 0})
    edges = pq.read_table(graph.graph(opened, jan(7)).path / "edges").to_pylist()
    assert sorted(tuple(edge.values()) for edge in edges) == [("a", "b", 2), ("c", "d", 1)]


def test_effects_are_the_joint_logistic_regression(world):
    opened, log = world
    past = log[log["t"].dt.day.between(2, 4)]
    tags = pd.DataFrame([{t: 1 / len(TAGS[i]) for t in TAGS.get(i, [])} for i in past["i"]])
    user, item, tags = (
        *(pd.get_dummies(past[c]).to_numpy() for c in "ui"),
        tags.fillna(0).to_numpy(),
    )
    pairs = [np.einsum("ra,rb->rab", user, other).reshape(len(past), -1) for other in (item, tags)]
    x, base = (
        np.hstack([np.ones((len(past), 1)), user, item, tags, *pairs]),
        logit(past["y"].mean()),
    )
    centre, strength = np.zeros(x.shape[1]), np.full(x.shape[1], 10.0)
    centre[0], strength[0] = base, 1e6
    expected = x @ fit_logistic(x, past["y"].to_numpy(), centre, strength) - base
    with state.gathered(opened, jan(4)) as folder:
        rows = pa.table({"user": past["u"], "item": past["i"], "time": np.zeros(len(past), int)})
        found = State(folder).join(rows)["effect of all"]
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert expected.std() > 0.1
