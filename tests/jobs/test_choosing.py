"""Warm starts, `compare`, `tune`, and rankers that a team adds."""

import re
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import yaml

from jobs import compare, state, train, tune
from recmill.config import Choice
from recmill.errors import InputError
from tests.helpers import (
    QUICK,
    aliases,
    client,
    edit,
    jan,
    predictions,
    recmill,
    reopen,
    run_day,
    versions,
)

SMALL = {"members": 1, "hidden": [16], "epochs": 3}
SETTINGS = QUICK | {"training": {"days": 3}}


@pytest.fixture(scope="module")
def warm(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("choosing")
    shop.write(folder, **SETTINGS)
    state.prepare(reopen(folder), [jan(day) for day in range(1, 12)])
    return folder


@pytest.fixture
def folder(warm, shop):
    shop.write(warm, **SETTINGS)
    return warm


def runs(folder, command):
    experiment = client(folder).get_experiment_by_name("shop").experiment_id
    return client(folder).search_runs([experiment], f"tags.command = '{command}'")


def test_compare_ranks_them_and_leaves_the_registry_alone(folder):
    example = re.search(r"```python\n(.*?)```", Path("docs/rankers.md").read_text(), re.S)[1]
    assert len(example.splitlines()) <= 30
    (folder / "my_rankers.py").write_text(example)
    weak = "{model: gbdt, name: stump, trees: 1, leaves: 2}"
    done = recmill("compare", "gbdt_lr", weak, "my_rankers:Gated", "-c", folder / "recmill.yaml")
    assert done.returncode == 0, done.stderr
    assert "tested on 2024-01-11" in done.stdout
    listed = re.findall(r"^ +(\w+) +0\.\d+ ±", done.stdout, re.M)
    assert sorted(listed[:2]) == ["Gated", "gbdt_lr"] and len(listed) == 4
    logged = {run.data.tags["model"]: run.data.metrics for run in runs(folder, "compare")}
    assert logged["stump"]["behind_low"] > 0 == logged[listed[0]]["behind_high"]
    for metrics in logged.values():
        assert metrics["auc_low"] < metrics["auc"] < metrics["auc_high"]
        assert min(metrics[name] for name in ("train_seconds", "rows_per_second", "megabytes")) > 0
    assert not versions(folder) and not (folder / ".recmill" / "out" / "predictions").exists()

    # The pipeline takes the same ranker, and trains it again when its code changes.
    edit(folder, rankers=["my_rankers:Gated"])
    assert recmill("run", "--day", jan(11), cwd=folder).returncode == 0
    [version] = versions(folder)
    assert client(folder).get_run(version.run_id).data.metrics["auc"] == pytest.approx(
        logged["Gated"]["auc"]
    )
    config = reopen(folder).config
    before = train.recipe(config, config.rankers[0])
    (folder / "my_rankers.py").write_text(example + "# changed\n")
    assert train.recipe(config, config.rankers[0]) != before
    client(folder).delete_registered_model("shop-ranker")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("deep_fm", "did you mean 'deepfm'"),
        ("{model: fm, dims: 8}", "did you mean 'dim'"),
        ("{model: fm, start_from: egs}", "did you mean 'eges'"),
        ("{model: fm", "not valid YAML"),
        ("nowhere.mine:Ranker", "no module 'nowhere.mine'"),
        ("json:loads", "not a subclass"),
    ],
)
def test_a_mistake_in_an_entry_is_named(folder, entry, message):
    with pytest.raises(InputError, match=message):
        compare.chosen(reopen(folder), [entry])


def test_tune_resumes_and_never_sees_the_test_day(folder):
    def tuned(trials, minutes=5):
        return tune.tune(reopen(folder), jan(10), "gbdt_lr", minutes, trials, 1)

    assert "best of 1 trials" in tuned(None, minutes=0)
    first = tuned(4)
    log = folder / "events" / "2024-01-10.csv"
    pd.read_csv(log).eval("clicked = 1 - clicked").to_csv(log, index=False)
    assert tuned(4) == first
    trials = runs(folder, "tune")
    assert len({str(run.data.params) for run in trials}) == len(trials) == 4
    best = min(trials, key=lambda run: run.data.metrics["log_loss"])
    [entry] = yaml.safe_load(first)["rankers"]
    assert {key: str(value) for key, value in entry.items()} | {
        "name": "gbdt_lr"
    } == best.data.params
    assert compare.chosen(reopen(folder), [yaml.safe_dump(entry, default_flow_style=True)])


def test_a_sequence_ranker_scores_from_the_registry_as_it_was_tested(folder):
    edit(folder, rankers=[{"model": "dien", "history": 5, "start_from": "eges"} | SMALL])
    run_day(folder, jan(11))
    rows = predictions(folder, jan(11))
    events = pd.read_csv(folder / "events" / "2024-01-11.csv", parse_dates=["time"])
    events = events.rename(columns={"user_id": "user", "item_id": "item"})
    rows = rows.assign(time=rows["time"].dt.tz_localize(None)).merge(
        events, on=["user", "item", "time"]
    )
    version = versions(folder)[-1]
    model = mlflow.pyfunc.load_model(f"models:/shop-ranker/{version.version}").unwrap_python_model()
    assert model.model.encoder.history["fields"] == ["item", "item:brand", "item:category"]
    with state.gathered(reopen(folder), jan(10)) as before:
        assert model.with_state(before).predict(None, rows) == pytest.approx(
            rows["score"], abs=1e-5
        )
    assert "history" in mlflow.artifacts.load_dict(f"runs:/{version.run_id}/importance.json")
    client(folder).delete_registered_model("shop-ranker")

    # The rows of January 7 must not see the snapshot of the week that ends with it.
    choice = Choice.model_validate({"model": "fm", "start_from": "eges"})
    assert [bool(train.plan(reopen(folder), jan(d), choice).snapshot) for d in (10, 11)] == [
        False,
        True,
    ]


def test_a_warm_start_builds_its_parent_and_depends_on_no_order(folder, caplog):
    rankers = [{"model": "deepfm"} | SMALL, *QUICK["rankers"]]
    edit(folder, rankers=rankers, training={"days": 5, "warm_start": "monday"})
    with caplog.at_level("INFO", "recmill"):
        run_day(folder, jan(10))
    assert "Training deepfm on 2024-01-03 to 2024-01-07" in caplog.messages
    assert "Continuing deepfm on 2024-01-07 to 2024-01-09" in caplog.messages
    assert versions(folder)[0].tags["train_start"] == "2024-01-03" and aliases(folder)
    first = predictions(folder, jan(10))

    for table in (folder / ".recmill" / "warehouse").glob("ranker-*/manifests/*/*.json"):
        table.unlink()
    for day in (8, 9, 10):
        run_day(folder, jan(day))
    assert predictions(folder, jan(10)).equals(first)

    # A day that only the parent was trained on is part of the fingerprint too.
    project, choice = reopen(folder), reopen(folder).config.rankers[0]
    before = train.plan(project, jan(10), choice)
    edit(folder, training={"days": 4, "warm_start": "monday"})
    after = train.plan(reopen(folder), jan(10), choice)
    assert before.rows == after.rows and before.parent.digest != after.parent.digest
