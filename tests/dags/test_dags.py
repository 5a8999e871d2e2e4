import json
import os
import subprocess
import sys

import pytest

from jobs.local_airflow import LocalAirflow
from tests.helpers import SHORT, aliases, jan, predictions, project, recmill

INSPECT = """
import json, os, sys
from types import SimpleNamespace as Run
import pendulum
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables.base import TimeRestriction

bag = DagBag(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
heavy = {"torch", "pyspark", "mlflow"} & set(sys.modules)
found = {"errors": bag.import_errors, "heavy": list(heavy)}
start = pendulum.datetime(2024, 3, 4, tz="America/New_York")
for name, dag in bag.dags.items():
    found[name] = {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}
    timetable, interval, days = coerce_to_core_timetable(dag.timetable), None, []
    for _ in range(8):
        info = timetable.next_dagrun_info(
            last_automated_data_interval=interval, restriction=TimeRestriction(start, None, True)
        )
        interval = info.data_interval
        run = Run(run_type="scheduled", logical_date=info.logical_date, run_after=info.run_after)
        days.append(str(dag.tasks[0].day({"dag_run": run, "params": {"day": "2000-01-01"}})))
    found[name + " days"] = days
print(json.dumps(found))
"""


def test_the_order_of_tasks_and_the_day_of_each_scheduled_run(tmp_path):
    for name, embeddings in (("a", ["item2vec", "eges"]), ("b", [])):
        project(
            tmp_path / name,
            {"log.csv": ""},
            name=name,
            embeddings=embeddings,
            timezone="America/New_York",
        )
    environment = LocalAirflow(tmp_path / "a" / "recmill.yaml").environment
    environment["RECMILL_CONFIG"] += os.pathsep + str(tmp_path / "b" / "recmill.yaml")
    output = subprocess.check_output([sys.executable, "-c", INSPECT], env=environment)
    found = json.loads(output.splitlines()[-1])
    assert (found["errors"], found["heavy"]) == ({}, [])
    assert (
        found["a_daily"]
        == found["b_daily"]
        == {
            "ready": [],
            "ingest": ["ready"],
            "features": ["ingest"],
            "train_gbdt_lr": ["features"],
            "train_wide_deep": ["features"],
            "evaluate": ["train_gbdt_lr", "train_wide_deep"],
            "monitor": ["evaluate"],
            "register": ["monitor"],
            "recommend": ["register"],
            "report": ["recommend"],
        }
    )
    assert found["a_weekly"]["evaluate_embeddings"] == ["embed_eges", "embed_item2vec"]
    # The clocks go forward on March 10.
    assert found["a_daily days"] == [f"2024-03-{day:02}" for day in range(4, 12)]
    assert found["a_weekly days"][:2] == ["2024-03-10", "2024-03-17"]


def test_a_failed_task_fails_the_run_and_the_mended_day_does_the_work_of_run(shop, tmp_path):
    airflow = LocalAirflow(shop.write(tmp_path, **SHORT))
    airflow.prepare()
    (tmp_path / "events").rename(tmp_path / "away")
    with pytest.raises(RuntimeError, match="dags test shop_daily"):
        airflow.run("daily", jan(9))
    assert "events: no such file" in airflow.log_file.read_text()

    (tmp_path / "away").rename(tmp_path / "events")
    airflow.run("daily", jan(9))
    assert "champion" in aliases(tmp_path)
    before = predictions(tmp_path, jan(9))
    again = recmill("run", "--day", jan(9), cwd=tmp_path)
    assert "registered already" in again.stdout and "Training" not in again.stdout
    assert predictions(tmp_path, jan(9)).equals(before)
