"""The examples on their public data. The floors only guard against a fall."""

from datetime import date

import pytest

from benchmarks import cold_items, ranking
from benchmarks.common import example
from jobs.local_airflow import LocalAirflow
from tests.helpers import aliases, predictions, recmill

pytestmark = pytest.mark.slow


def test_kuairand_through_the_dags_and_the_command(tmp_path):
    config = example("kuairand", tmp_path)
    airflow = LocalAirflow(config)
    airflow.prepare()
    airflow.run("weekly", date(2022, 5, 1))
    airflow.run("daily", date(2022, 5, 6))
    assert "champion" in aliases(tmp_path, "kuairand-ranker")
    done = recmill("run", "-c", config, "--from", "2022-05-07", "--to", "2022-05-08")
    assert done.returncode == 0, done.stderr
    found = ranking.scored(tmp_path / ".recmill")
    assert len(found) == 2
    for row in found:
        assert row["auc"] > 0.737
        assert row["calibration"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("name", "day"), [("retail", "2011-11-30"), ("movietweetings", "2013-08-25")]
)
def test_the_other_kinds_of_log_end_with_a_champion(tmp_path, name, day):
    done = recmill("run", "-c", example(name, tmp_path), "--day", day)
    assert done.returncode == 0, done.stderr
    assert "champion" in aliases(tmp_path, f"{name}-ranker")
    assert set(predictions(tmp_path, day)["label"]) == {0, 1}


def test_eges_beats_deepwalk_on_rare_items(tmp_path):
    deepwalk, eges = cold_items.measure("movietweetings", tmp_path)
    assert eges["link_auc_rare"] > deepwalk["link_auc_rare"] + 0.03
