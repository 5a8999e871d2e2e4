"""Kills, a full disk and an outage. After each, the next run must end as an unbroken one does."""

import json
import os
import shutil
import signal
import subprocess
import sys

import mlflow
import pandas as pd
import pytest
import requests

from tests.helpers import (
    SHORT,
    aliases,
    client,
    edit,
    jan,
    lists,
    predictions,
    recmill,
    run_day,
    versions,
)
from tests.production.servers import free_port, kill, running, until

pytestmark = pytest.mark.slow

# `recmill run`, killed at the first point that no earlier attempt was killed at. The points are
# just before each table's first manifest, before its second, before a file under `out/` is
# replaced, and before each kind of write to the ranker's registry.
DYING = """
import os, signal, sys
from collections import Counter
from pathlib import Path
from sqlalchemy import Engine, event
from jobs.cli import main

seen, passed = Path("points"), Counter()

def point(name, most=1):
    passed[name] += 1
    name = f"{name} {passed[name]}" if passed[name] <= most else None
    if name and name not in seen.read_text().splitlines():
        seen.write_text(seen.read_text() + name + "\\n")
        os.kill(os.getpid(), signal.SIGKILL)

def on_file(what, arguments):
    if what == "os.link":
        table = Path(arguments[1]).parents[2].name
        point(table, {"tallies": 2, "rows": 2, "leaks": 0, "profile": 0, "drift": 0}.get(table, 1))
    elif what == "os.rename" and str(arguments[0]).endswith(".tmp"):
        path = Path(arguments[1])
        point(path.parents[1].name if path.stem == "part-0" else path.name)

def on_statement(connection, cursor, statement, values, *_):
    words = statement.split()[:3]
    if words[:1] == ["INSERT"] and words[2] in ("model_versions", "registered_model_aliases"):
        point(words[2] + str("shop-ranker" in str(values)))
    elif words[:2] == ["UPDATE", "registered_model_aliases"] or "settled" in str(values):
        point(words[0] + " late")

if __name__ == "__main__":
    sys.addaudithook(on_file)
    event.listen(Engine, "before_cursor_execute", on_statement)
    main()
"""
DAYS = ["--from", jan(8), "--to", jan(9)]


def outcome(folder, registry=None):
    registry = registry or client(folder)
    found = {}
    for model in registry.search_registered_models():
        kept = ("day", "gate", "gate_reason", "weights_fingerprint", "embeddings", "sound")
        listed = registry.search_model_versions(f"name = '{model.name}'")
        tags = {int(v.version): [v.tags.get(key) for key in kept] for v in listed}
        found[model.name] = (
            tags,
            {k: int(v) for k, v in registry.get_registered_model(model.name).aliases.items()},
        )
    found["runs"] = len(
        registry.search_runs([registry.get_experiment_by_name("shop").experiment_id])
    )
    found["latest"] = json.loads((folder / ".recmill/out/latest.json").read_text())
    return found | {day: predictions(folder, jan(day)).to_dict("list") for day in (8, 9)}


@pytest.fixture(scope="module")
def unbroken(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    shop.write(folder, **SHORT)
    for day in (8, 9):
        run_day(folder, jan(day))
    found = outcome(folder)
    assert found["shop-ranker"][1] == {"champion": 2, "previous": 1}
    return found


def test_sigkill_at_every_kind_of_point(shop, unbroken, tmp_path):
    shop.write(tmp_path, **SHORT)
    (tmp_path / "dying.py").write_text(DYING)
    (tmp_path / "points").touch()
    for _ in range(40):
        command = [sys.executable, "dying.py", "run", *map(str, DAYS)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
        if done.returncode != -signal.SIGKILL:
            break
        for day in (tmp_path / ".recmill/out/predictions").glob("*"):  # A reader sees all or none.
            assert len(pd.read_parquet(day)) in (0, len(unbroken[int(day.name[-1])]["user"]))
    assert done.returncode == 0, done.stderr
    assert len((tmp_path / "points").read_text().splitlines()) >= 20
    assert outcome(tmp_path) == unbroken


def test_sigkill_while_making_lists(shop, tmp_path):
    settings = SHORT | {"recall": ["popular", "item_cf"]}
    shop.write(folder := tmp_path, **settings)
    run_day(folder, jan(8))
    whole = lists(folder, jan(8))
    client(folder).delete_registered_model("shop-recall")
    for made in ("out", "warehouse/recall-item_cf"):
        shutil.rmtree(folder / ".recmill" / made)
    (folder / "dying.py").write_text(DYING)
    (folder / "points").touch()
    command = [sys.executable, "dying.py", "job", "recommend", "--day", str(jan(8))]
    while (done := subprocess.run(command, cwd=folder)).returncode == -signal.SIGKILL:
        assert not (folder / ".recmill/out/latest.json").exists()
    assert done.returncode == 0
    assert len((folder / "points").read_text().splitlines()) >= 7
    assert lists(folder, jan(8)).equals(whole)
    assert (len(versions(folder, "shop-recall")), aliases(folder, "shop-recall")) == (
        1,
        {"champion": 1},
    )


def test_a_full_disk(shop, unbroken, tmp_path):
    shop.write(tmp_path, **SHORT)
    (home := tmp_path / ".recmill").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200k", "tmpfs", home]).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        failures = 0
        for megabytes in (1.2, 2, 3, 4, 5, 6, 7, 8, 10, 100):
            if not (done := recmill("run", *DAYS, cwd=tmp_path)).returncode:
                break
            assert done.returncode == 1, done.stderr
            failures += 1
            subprocess.run(
                ["mount", "-o", f"remount,size={int(megabytes * 1024)}k", home], check=True
            )
        assert failures >= 4
        assert outcome(tmp_path) == unbroken
    finally:
        subprocess.run(["umount", "--lazy", home])


def test_the_mlflow_server_going_away(shop, unbroken, tmp_path):
    port, log = free_port(), tmp_path / "server.log"
    url, store = f"http://127.0.0.1:{port}", tmp_path / "server"
    shop.write(tmp_path, **SHORT)
    edit(tmp_path, mlflow={"uri": f"http://me:${{SECRET}}@127.0.0.1:{port}"})
    environment = {"SECRET": "hunter2", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}
    server = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
    options = {"cwd": store, "env": os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}}
    store.mkdir()

    with running(server, log, **options) as process:
        until(lambda: requests.get(f"{url}/health").ok, 120, "MLflow")
        assert recmill("run", "--day", jan(8), cwd=tmp_path, env=environment).returncode == 0
        uploads = log.read_text().count("PUT /api")
        command = [sys.executable, "-m", "jobs", "run", "--day", jan(9)]
        with running(
            command, tmp_path / "run.log", cwd=tmp_path, env=os.environ | environment
        ) as run:
            while log.read_text().count("PUT /api") == uploads and run.poll() is None:
                pass  # The upload lasts a fraction of a second.
            kill(process)
            assert run.wait(120) == 1
    assert json.loads((tmp_path / ".recmill/out/latest.json").read_text())["day"] == "2024-01-08"
    assert recmill("status", cwd=tmp_path, env=environment).returncode == 1  # Not "no champion".

    with running(server, log, **options):
        until(lambda: requests.get(f"{url}/health").ok, 120, "MLflow")
        assert recmill("run", "--day", jan(9), cwd=tmp_path, env=environment).returncode == 0
        assert outcome(tmp_path, mlflow.MlflowClient(url, url)) == unbroken
    assert "***@127.0.0.1" in (tmp_path / "run.log").read_text()
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()
    ]
