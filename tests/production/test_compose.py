"""`docker/`: its files are checked, and its commands run as plain processes. No image is built."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import pandas as pd
import pytest
import requests

from tests.helpers import SHORT, jan, lists, predictions, run_day
from tests.production.servers import Airflow, free_port, running, until

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent


def compose_config(*options):
    own = TOOLS.parent / "compose" / "bin" / "docker-compose"
    if not (own.exists() or shutil.which("docker")):
        pytest.skip("needs Docker Compose; see scripts/install-test-tools")
    command = [*([own] if own.exists() else ["docker", "compose"]), *options]
    command += ["-f", ROOT / "docker" / "compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def services(tmp_path):
    (tmp_path / "project").mkdir()
    subprocess.run(
        [ROOT / "docker" / "make-env", tmp_path / "project", tmp_path / "env"], check=True
    )
    done = compose_config("--env-file", tmp_path / "env")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_the_files(services):
    assert subprocess.run([TOOLS / "hadolint", ROOT / "docker" / "Dockerfile"]).returncode == 0
    assert "required variable" in compose_config("--env-file", os.devnull).stderr
    assert "\nUSER 1000\n" in (ROOT / "docker" / "Dockerfile").read_text()
    assert services["postgres"]["user"] == "postgres"
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    assert [name for name, s in services.items() if "healthcheck" not in s] == ["airflow-init"]


def start_postgres(stack, settings, port, logs):
    """What the `postgres` image's entry point does."""
    programs = next(Path("/usr/lib/postgresql").glob("*/bin"), None) or pytest.skip(
        "needs PostgreSQL"
    )
    folder = Path(stack.enter_context(TemporaryDirectory()))
    (folder / "password").write_text(settings["POSTGRES_PASSWORD"])
    options = {"cwd": folder}
    if os.geteuid() == 0:  # It refuses to run as root.
        shutil.chown(folder, "postgres")
        options["user"] = "postgres"
    setup = [
        "-D",
        "data",
        "-U",
        "recmill",
        "--pwfile",
        "password",
        "-A",
        "scram-sha-256",
        "-N",
        "-E",
        "UTF8",
    ]
    subprocess.run([programs / "initdb", *setup], check=True, capture_output=True, **options)
    command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
    stack.enter_context(running(command, logs / "postgres.log", **options))
    url = f"postgresql://recmill:{settings['POSTGRES_PASSWORD']}@127.0.0.1:{port}/postgres"
    create = [programs / "psql", url, "-f", ROOT / "docker" / "databases.sql"]
    until(lambda: not subprocess.run(create, capture_output=True).returncode, 60, "PostgreSQL")


def test_the_layout_gives_the_results_of_one_machine(services, shop, tmp_path):
    ports = {port: str(free_port()) for port in ("5432", "5000", "7077", "8080", "8081", "8082")}
    folders = {
        "/project": tmp_path / "project",
        "/data": tmp_path / "data",
        "/opt/recmill": ROOT,
        "/tmp/spark-work": tmp_path / "work",
    }
    folders["/data"].mkdir()

    def here(text):
        """The same text for this machine: every host is loopback."""
        text = re.sub(
            r"\b(postgres|mlflow|airflow-api)(?=:\d)|spark-master|0\.0\.0\.0", "127.0.0.1", text
        )
        text = re.sub(rf"\b({'|'.join(ports)})\b", lambda found: ports[found[1]], text)
        return re.sub("|".join(folders), lambda found: str(folders[found[0]]), text).replace(
            "$$", "$"
        )

    def start(stack, name):
        service = services[name]
        settings = {key: here(value) for key, value in service["environment"].items()}
        paths = {"PATH": f"{TOOLS}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
        # Two workers share this machine's cores.
        settings = os.environ | paths | settings | {"SPARK_WORKER_CORES": "1"}
        options = {"env": settings, "cwd": folders["/data"]}
        process = stack.enter_context(
            running(map(here, service["command"]), tmp_path / f"{name}.log", **options)
        )
        if check := service.get("healthcheck"):
            command = list(map(here, check["test"][1:]))
            until(
                lambda: not subprocess.run(command, capture_output=True, **options).returncode,
                180,
                name,
            )
        return process

    settings = SHORT | {"reports": True, "recall": ["popular", "item_cf"]}
    shop.write(tmp_path / "alone", **settings)
    run_day(tmp_path / "alone", jan(9))
    layout = {
        "spark": {"master": here("spark://spark-master:7077")},
        "mlflow": {"uri": here("http://mlflow:5000")},
    }
    # The log is years old, so the scheduler's own runs would only wait.
    schedule = {"ready": "marker", "marker": "events/%Y-%m-%d.csv", "retries": 0}
    shop.write(folders["/project"], **settings, **layout, schedule=schedule)

    with ExitStack() as stack:
        start_postgres(stack, services["postgres"]["environment"], ports["5432"], tmp_path)
        for name in ("mlflow", "spark-master", "spark-worker"):
            start(stack, name)
        ports["8082"], folders["/tmp/spark-work"] = str(free_port()), tmp_path / "work2"
        start(stack, "spark-worker")
        assert start(stack, "airflow-init").wait(180) == 0
        for name in ("airflow-api", "airflow-dag-processor", "airflow-scheduler"):
            start(stack, name)

        password = services["airflow-init"]["environment"]["AIRFLOW_PASSWORD"]
        states = Airflow(here("http://airflow-api:8080"), password).trigger("shop_daily", jan(9))
        assert set(states.values()) == {"success"}, states
        cluster = requests.get(here("http://spark-master:8081/json/")).json()
        assert (cluster["aliveworkers"], len(cluster["completedapps"])) == (2, 3)
        registry = mlflow.MlflowClient(layout["mlflow"]["uri"], layout["mlflow"]["uri"])
        assert registry.get_model_version_by_alias("shop-ranker", "champion").source.startswith(
            "mlflow-artifacts:"
        )

    for table in (predictions, lists):
        found, alone = (
            table(folder, jan(9)) for folder in (folders["/project"], tmp_path / "alone")
        )
        pd.testing.assert_frame_equal(found, alone, check_exact=True)
    assert list((folders["/data"] / "artifacts").rglob("trees.txt"))
    secret = services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert not [log for log in tmp_path.rglob("*.log") if secret in log.read_text()]
