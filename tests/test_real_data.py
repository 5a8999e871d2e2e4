"""The examples on their public data. The floors only guard against a fall."""

from datetime import date

import pandas as pd
import pytest

from benchmarks import cold_items, lists
from benchmarks.common import data, example
from jobs.local_airflow import LocalAirflow
from recmill.checks import gives_away
from recmill.metrics import auc, calibration
from tests.helpers import aliases, predictions, recmill

pytestmark = pytest.mark.slow


def test_kuairand_through_the_dag(tmp_path):
    airflow = LocalAirflow(example("kuairand", tmp_path, recall=[], reports=False))
    airflow.prepare()
    airflow.run("daily", date(2022, 5, 6))
    assert "champion" in aliases(tmp_path, "kuairand-ranker")
    found = predictions(tmp_path, "2022-05-06")
    for model in ("gbdt_lr", "wide_deep"):
        rows = found[found["model"] == model]
        assert auc(rows["label"], rows["score"]) > 0.735
        assert calibration(rows["label"], rows["score"]) == pytest.approx(1, abs=0.03)


def test_kuairands_outcomes_are_found_out_and_its_context_is_not():
    log = pd.read_csv(data("kuairand") / "log.csv.gz", dtype=str).sort_values("time_ms")[:50_000]
    labels = log["is_click"].astype(int).to_numpy()
    found = [
        bool(gives_away(log[name].to_numpy(), labels))
        for name in ("long_view", "play_time_ms", "tab")
    ]
    assert found == [True, True, False]


def test_ratings_end_with_a_champion(tmp_path):
    config = example("movietweetings", tmp_path, recall=[{"model": "mf", "quota": 50}])
    done = recmill("run", "-c", config, "--day", "2013-08-25")
    assert done.returncode == 0, done.stderr
    assert "champion" in aliases(tmp_path, "movietweetings-ranker")
    assert set(predictions(tmp_path, "2013-08-25")["label"]) == {0, 1}


def test_the_retail_lists_are_well_ahead_of_als(tmp_path):
    day, bought = date(2011, 8, 31), lists.purchases()
    found = lists.judged(
        lists.published(example("retail", tmp_path, embeddings=[]), day), bought, day
    )
    assert "champion" in aliases(tmp_path, "retail-ranker")
    for name, theirs in lists.judged(lists.als(bought, day), bought, day).items():
        assert found[name] > 1.1 * theirs


def test_eges_beats_deepwalk_on_rare_items(tmp_path):
    deepwalk, eges = cold_items.measure("movietweetings", tmp_path)
    assert eges["link_auc_rare"] > deepwalk["link_auc_rare"] + 0.03
