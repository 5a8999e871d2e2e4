"""Experiments and exploration, from the config to the report, on the simulated shop."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.common import data
from jobs import bandit, experiments, forget
from jobs.online import drn_loop, interleave, off_policy, plan, shop, slot_rounds
from recmill.bandits import State
from recmill.days import span
from recmill.errors import InputError
from recmill.experiments import arm_of
from recmill.simulator import simulate
from tests.helpers import SHORT, client, edit, jan, lists, project, reopen, run_day, versions

DAYS = {"start": "2024-01-17", "end": "2024-01-20"}
ARMS = [{"name": "stump", "version": 2}, "usual"]


def test_from_a_challenger_to_a_launch(tmp_path):
    (tmp_path / shop.MARK).write_text("60000")
    rankers = [*SHORT["rankers"], {"model": "gbdt", "trees": 1, "leaves": 2}]
    simulated = simulate(60_000, shop.DAYS)
    simulated.write(
        tmp_path, **SHORT | {"rankers": rankers, "recall": ["popular"], "embeddings": []}
    )
    tests = [
        {"name": "mixed", "percent": [0, 30], "interleave": "team", "arms": ARMS, **DAYS},
        {"name": "split", "percent": [30, 100], "arms": ARMS, "before_days": 3, **DAYS},
    ]
    edit(
        tmp_path,
        experiments=tests,
        bandit={"policy": "linucb", "slot": 3, "days": 2},
        features={"windows": [7]},
        recommend={"k": 30},
    )
    run_day(tmp_path, jan(16))
    opened = reopen(tmp_path)
    mixed, split = opened.config.experiments

    assigned = lists(tmp_path, jan(16), "assignments").set_index("user")
    assert assigned.index.is_unique and set(assigned.index) == set(simulated.events["user_id"])
    assert all(row.arm == (arm_of(mixed, u) or arm_of(split, u)) for u, row in assigned.iterrows())
    own = lists(tmp_path, jan(16), "arms")
    assert set(own["user"]) == set(assigned.index[assigned["arm"] != "usual"])
    assert own["score"].nunique() <= 2  # They are the stump's.
    teams = [team for _, team in interleave.drafted(opened, mixed, assigned.index[0], "r")]
    assert teams.count("stump") == teams.count("usual") > 5

    table, pools = lists(tmp_path, jan(16)), lists(tmp_path, jan(16), "exploration")
    slot = table.dropna()
    assert set(slot["rank"]) == {3} and slot["channel"].str.startswith("explore:").all()
    assert not table.duplicated(["user", "item"]).any() and table["rank"].max() == 30
    assert len(slot.merge(pools[pools["chosen"]])) == len(slot) > 0.9 * len(assigned)
    assert np.allclose(pools.groupby("user")["propensity"].sum(), 1)
    assert pools.merge(
        simulated.events, left_on=["user", "item"], right_on=["user_id", "item_id"]
    ).empty
    bandit.run(reopen(tmp_path), jan(16))
    _, state = State.read(tmp_path / ".recmill/out/bandit/day=2024-01-16")
    window = simulated.events[simulated.events["time"].dt.day >= 15]
    assert state.trials.sum() == len(window.drop_duplicates(["user_id", "item_id", "time"]))

    shop.visit(opened, 4)
    edit(tmp_path, reports=True)
    run_day(tmp_path, jan(20))
    experiments.run(opened := reopen(tmp_path), jan(20))
    page = (tmp_path / ".recmill/out/reports/2024-01-20.html").read_text()
    assert "Users prefer usual" in page and "Launch usual" in page and "Bandit linucb" in page
    found = client(tmp_path).search_runs(["1"], "tags.command = 'ab'")
    assert len(found) == 1 and found[0].data.metrics["click_usual_lift_low"] > 0
    judged = slot_rounds.result(opened, span(jan(17), jan(20))).metrics
    assert (
        judged["logged_ips"] > 0
        and judged["uniform_effective_size"] < judged["logged_effective_size"]
    )
    forget.forget(opened, [user := own["user"][0]])
    for name in ("assignments", "arms", "exploration"):
        assert user not in set(lists(tmp_path, jan(16), name)["user"])


def visits(days=4, users=3000):
    rng = np.random.default_rng(0)
    user, day = np.nonzero(rng.random((users, days)) < 0.5)
    columns = {
        "u": user.astype(str),
        "i": "a",
        "t": 20240101 + day,
        "y": rng.integers(2, size=day.size),
    }
    return pd.DataFrame(columns | {"watch": rng.integers(9, size=day.size), "bought": day % 2})


def test_each_kind_of_metric_a_faulty_split_and_a_plan(tmp_path):
    metrics = [
        "click",
        {"name": "watch", "sum": "watch"},
        {"name": "buy", "rate": "bought", "per": "y"},
    ]
    metrics += ["retention", "daily_active", "monthly_active"]
    test = {
        "name": "e",
        "start": "2024-01-02",
        "end": "2024-01-04",
        "arms": ["a", "b"],
        "metrics": metrics,
    }
    log = visits()
    opened = project(
        tmp_path,
        {"log.csv": log.to_csv(index=False)},
        {"label": "y"},
        experiments=[test | {"before_days": 0}],
    )
    [experiment] = opened.config.experiments
    result, arm = (
        experiments.result(opened, experiment, jan(9)),
        log["u"].map(lambda u: arm_of(experiment, u)),
    )
    during = log[log["t"] > 20240101]
    own = log[(log["t"] > 20240101) & (arm == "b")]
    first, scale = own.groupby("u")["t"].min(), during["u"].nunique() / own["u"].nunique()
    back = own[own["t"] == own["u"].map(first) + 1]
    expected = {
        "click": own["y"].mean(),
        "watch": own.groupby("u")["watch"].sum().mean(),
        "buy": own["bought"].sum() / own["y"].sum(),
        "retention": len(back) / (first < 20240104).sum(),
        "daily_active": scale * len(own) / 3,
        "monthly_active": during["u"].nunique(),
    }
    assert {name: result.metrics[f"{name}_b"] for name in expected} == pytest.approx(expected)
    assert result.decision.startswith("Keep a: the test has ended")

    # A coin's variance is a quarter, and in the two days rehearsed a user who comes has 4/3 events.
    row = plan.plan(opened, experiment, 0.05, 0.8).rows[0]
    assert int(row["Users an arm, read once"].replace(",", "")) == pytest.approx(
        2 * 0.25 / (4 / 3) * (2.8 / 0.025) ** 2, rel=0.1
    )

    lost = (arm == "b") & (log["u"].astype(int) % 5 == 0)
    log[~lost].to_csv(tmp_path / "log.csv", index=False)
    assert (
        "not in the planned ratio"
        in experiments.result(reopen(tmp_path), experiment, jan(4)).decision
    )


def test_policies_on_a_file(tmp_path):
    names = {
        "action": "item_id",
        "reward": "click",
        "propensity": "propensity_score",
        "position": "position",
    }
    found = off_policy.of_file(data("open-bandit") / "random.csv.gz", names, [], 0.1, 1).metrics
    assert found["logged_ips"] == pytest.approx(found["uniform_snips"]) == 0.0046
    (file := tmp_path / "rounds.csv").write_text(
        "item_id,click,propensity_score,position\na,1,0,1\n"
    )
    with pytest.raises(InputError, match="propensity lies above 0"):
        off_policy.of_file(file, names, [], 0.1, 1)


def test_drn_gains_by_minor_updates_and_is_registered(tmp_path):
    (tmp_path / shop.MARK).write_text("60000")
    small = [{"model": "drn", "epochs": 3, "hidden": [32, 16]}]
    large_shift = {"rankers": small, "embeddings": [], "seed": 102}
    simulate(60_000, shop.DAYS).write(tmp_path, **SHORT | large_shift)
    found = drn_loop.loop(reopen(tmp_path), 3, 7, True).metrics
    # By how much depends on the processor: one duel that rounding turns changes all later ones.
    assert found["live"] > found["frozen"]
    [version] = versions(tmp_path)
    assert (version.tags["model"], version.tags["day"]) == ("drn", "2024-01-19")
    assert version.tags["gate"]
