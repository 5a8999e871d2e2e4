"""The aliases through a project's life. Each test starts from a champion of January 8."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import mlflow
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from jobs import overrides, state, status
from recmill.errors import InputError
from recmill.registry import Registry
from recmill.steps import DAILY
from tests.helpers import QUICK, aliases, client, edit, jan, recmill, reopen, run_day, versions

USELESS = [{"model": "gbdt", "trees": 1, "leaves": 2}]


@pytest.fixture(scope="module")
def warm(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("promotion")
    shop.write(folder, **QUICK)
    state.prepare(reopen(folder), [jan(day) for day in range(1, 11)])
    return folder


@pytest.fixture
def folder(warm, shop):
    """The tests share a warehouse, which only saves work, and each has a new registry."""
    shop.write(warm, **QUICK)
    if (warm / ".recmill" / "mlflow.db").exists():
        for model in client(warm).search_registered_models():
            client(warm).delete_registered_model(model.name)
    run_day(warm, jan(8))
    assert aliases(warm) == {"champion": 1}
    return warm


def change(folder, day, how):
    path = folder / "events" / f"{jan(day)}.csv"
    how(pd.read_csv(path)).to_csv(path, index=False)


def gates(folder):
    return [version.tags["gate"] for version in versions(folder)]


def latest(folder):
    found = json.loads((folder / ".recmill" / "out" / "latest.json").read_text())
    return found["day"], found["champion"]["version"]


def test_a_promotion_moves_previous_and_a_backfill_moves_nothing(folder):
    edit(folder, gate=QUICK["gate"] | {"margin": 0.1})
    for day in (9, 7, 6, 7, 8):
        run_day(folder, jan(day))
    assert gates(folder) == ["promoted", "promoted", "historical", "historical"]
    assert aliases(folder) == {"champion": 2, "previous": 1}
    assert latest(folder) == ("2024-01-09", 2)


def test_a_rejection_refreshes_the_champions_state(folder):
    edit(folder, rankers=USELESS)
    for day in (9, 9, 10):
        run_day(folder, jan(day))
    assert gates(folder) == ["promoted", "rejected", "refresh", "rejected", "refresh"]
    assert aliases(folder) == {"champion": 5}
    assert latest(folder) == ("2024-01-10", 5)
    old, new = (mlflow.pyfunc.load_model(f"models:/shop-ranker/{n}") for n in (1, 5))
    rows = pd.DataFrame({"user": "u1", "item": ["i1", "i2", "i3"]})
    with state.gathered(reopen(folder), jan(10)) as today:
        assert list(new.predict(rows)) == list(
            old.unwrap_python_model().with_state(today).predict(None, rows)
        )
    assert list(new.predict(rows)) != list(old.predict(rows))


def test_a_day_of_flipped_labels_changes_nothing(folder):
    change(folder, 9, lambda rows: rows.assign(clicked=1 - rows["clicked"]))
    run_day(folder, jan(9))
    assert (gates(folder), aliases(folder)) == (["promoted", "rejected"], {"champion": 1})


@pytest.mark.parametrize(
    ("day", "how", "reason"),
    [
        (9, lambda rows: rows[:0], "has no events"),
        (9, lambda rows: rows.assign(clicked=0), "has no positive"),
        (1, lambda rows: rows, "too little history"),
    ],
)
def test_a_thin_day_is_skipped(folder, caplog, day, how, reason):
    change(folder, day, how)
    with caplog.at_level("INFO", "recmill"):
        assert run_day(folder, jan(day))[:3] == [True, True, False]
    assert reason in caplog.text
    assert (gates(folder), aliases(folder)) == (["promoted"], {"champion": 1})
    assert not (
        folder / ".recmill" / "out" / "predictions" / f"day={jan(day)}" / "part-0.parquet"
    ).exists()


def test_late_data_rebuilds_what_it_touches_under_a_new_version(folder, caplog):
    change(folder, 5, lambda rows: pd.concat([rows, rows[:1].assign(user_id="late", clicked=1)]))
    with caplog.at_level("INFO", "recmill"):
        run_day(folder, jan(8))
    assert "Cleaning the events of 2024-01-05" in caplog.messages
    assert "Counting the events of 2024-01-05" in caplog.messages
    first, second = versions(folder)[:2]
    assert first.tags["data_fingerprint"] != second.tags["data_fingerprint"]
    assert aliases(folder)["champion"] > 1


def test_a_growing_item_table_retrains_no_snapshot(folder, caplog):
    with (folder / "items.csv").open("a") as items:
        items.write("launched,c1,b5,t1,9.5,Stove\n")
    with caplog.at_level("INFO", "recmill"):
        run_day(folder, jan(8))
    assert not [m for m in caplog.messages if m.startswith(("Training eges", "Building the state"))]
    model = mlflow.pyfunc.load_model("models:/shop-ranker@champion").unwrap_python_model()
    assert model.state.spaces["eges"][model.state.items.values.index("launched").as_py()].any()


def test_a_change_of_state_makes_the_champion_incomparable(folder):
    edit(folder, embeddings=[])
    run_day(folder, jan(9))
    assert "incomparable" in versions(folder)[1].tags["gate_reason"]
    assert aliases(folder) == {"champion": 2, "previous": 1}


def test_a_champion_that_cannot_be_loaded_is_an_error_not_a_vacancy(folder):
    with sqlite3.connect(folder / ".recmill" / "mlflow.db") as database:
        database.execute(
            "update model_versions set storage_location = ? where name = 'shop-ranker'",
            [str(folder / "gone")],
        )
    with pytest.raises((MlflowException, OSError)):
        run_day(folder, jan(9))
    assert (gates(folder), aliases(folder)) == (["promoted"], {"champion": 1})


@pytest.mark.parametrize("dies_at", ["previous", "champion"])
def test_a_run_that_died_while_promoting_is_finished_by_the_next(folder, monkeypatch, dies_at):
    edit(folder, gate=QUICK["gate"] | {"margin": 0.1})
    set_alias = Registry.set_alias

    def dying(self, alias, version):
        set_alias(self, alias, version)
        if alias == dies_at:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Registry, "set_alias", dying)
        run_day(folder, jan(9))
    run_day(folder, jan(9))
    assert (gates(folder), aliases(folder)) == (["promoted"] * 2, {"champion": 2, "previous": 1})
    assert latest(folder) == ("2024-01-09", 2)


def test_two_promotions_at_once_leave_the_newer_day(folder):
    edit(folder, gate=QUICK["gate"] | {"margin": 0.1})
    for day in (9, 10):
        run_day(folder, jan(day), DAILY[:4])
    with ThreadPoolExecutor(3) as pool:
        done = list(
            pool.map(
                lambda day: recmill("job", "register", "--day", jan(day), cwd=folder), (10, 9, 10)
            )
        )
    assert [process.returncode for process in done] == [0, 0, 0]
    assert sorted(version.tags["day"][-2:] for version in versions(folder)) == ["08", "09", "10"]
    assert latest(folder) == ("2024-01-10", aliases(folder)["champion"])


def test_a_rollback_survives_reruns(folder):
    with pytest.raises(InputError, match="no previous champion"):
        overrides.rollback(reopen(folder), None)
    edit(folder, gate=QUICK["gate"] | {"margin": 0.1})
    run_day(folder, jan(9))
    assert recmill("rollback", cwd=folder).returncode == 0
    run_day(folder, jan(9))
    assert (aliases(folder), latest(folder)) == ({"champion": 1}, ("2024-01-08", 1))
    assert "gbdt_lr: rolled back" in status.report(reopen(folder))

    # A late event of the test day makes a new version, of the same weights.
    change(folder, 9, lambda rows: pd.concat([rows, rows[:1].assign(user_id="late")]))
    run_day(folder, jan(9))
    assert gates(folder)[2:] == ["rejected", "refresh"]
    first, *_, champion = versions(folder)
    assert champion.tags["weights_fingerprint"] == first.tags["weights_fingerprint"]


def test_approval_holds_the_winner_and_keeps_the_champion_fresh(folder):
    edit(folder, gate=QUICK["gate"] | {"margin": 0.1, "approval": True})
    run_day(folder, jan(10))
    assert gates(folder) == ["promoted", "pending", "refresh"]
    assert aliases(folder) == {"champion": 3, "pending": 2}
    report = recmill("status", cwd=folder).stdout
    for text in (
        "Champion:     version 3",
        "recmill approve 2",
        "Missing days: 2024-01-09",
        "days behind",
    ):
        assert text in report
    with pytest.raises(InputError, match="version 2 is"):
        overrides.approve(reopen(folder), 1)
    assert recmill("approve", 2, cwd=folder).returncode == 0
    run_day(folder, jan(10))
    assert (aliases(folder), latest(folder)) == ({"champion": 2, "previous": 3}, ("2024-01-10", 2))
