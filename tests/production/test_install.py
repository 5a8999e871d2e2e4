"""recmill and its models in environments of their own, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import requests

from tests.helpers import SHORT, client, jan, run_day
from tests.production.servers import free_port, running, until

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
DEMO = [
    "None of its data is real",
    "Tested on 2024-01-15",
    "The champion is",
    "Loaded from MLflow",
    "For u1, from events through 2024-01-15, ranked by",
]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def environment(folder):
    call(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def test_the_demo_from_a_wheel_and_one_more_day_from_a_git_url(tmp_path):
    source, tools = tmp_path / "source", environment(tmp_path / "env")
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    for command in (
        "init -q",
        "add -A",
        "-c user.name=test -c user.email=test@localhost commit -qm all",
    ):
        call("git", *command.split(), cwd=source)
    call(tools / "pip", "wheel", "--no-deps", "-w", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")

    # The second install goes on with the first one's shop, through every step of one more day.
    uses = {
        wheel: (["demo", "--events", 40_000], DEMO),
        f"git+{source.as_uri()}": (
            ["run", "-c", "recmill-demo/recmill.yaml", "--day", jan(16)],
            ["The report is"],
        ),
    }
    for package, (command, texts) in uses.items():
        call(tools / "pip", "install", "-c", ROOT / "constraints.txt", package)
        printed = call(tools / "recmill", *command, cwd=tmp_path)
        assert [text for text in texts if text not in printed] == []
        call(tools / "pip", "uninstall", "-y", "recmill")
    shutil.rmtree(tools.parent)


def test_versions_are_served_with_only_their_own_requirements(shop, tmp_path):
    shop.write(tmp_path, **SHORT | {"rankers": ["wide_deep", "gbdt_lr"]})
    run_day(tmp_path, jan(9))
    tools, store = environment(tmp_path / "env"), client(tmp_path).tracking_uri
    rows = pd.DataFrame(
        {"user": ["u1", "stranger"], "item": ["i1", "unheard of"], "position": [2, 3]}
    )
    for uri in ("models:/shop-ranker/1", "models:/shop-ranker/2"):
        requirements = mlflow.pyfunc.get_model_dependencies(uri)
        call(tools / "pip", "install", "-r", requirements)
        port = free_port()
        command = [
            tools / "mlflow",
            "models",
            "serve",
            "-m",
            uri,
            "--env-manager",
            "local",
            "-p",
            port,
        ]
        settings = os.environ | {"MLFLOW_TRACKING_URI": store, "PATH": f"{tools}:/usr/bin:/bin"}
        with running(command, tmp_path / "serve.log", cwd=tmp_path, env=settings):
            url = f"http://127.0.0.1:{port}"
            until(lambda url=url: requests.get(f"{url}/ping").ok, 120, "the model server")
            answer = requests.post(
                f"{url}/invocations", json={"dataframe_records": rows.to_dict("records")}
            )
            assert answer.json()["predictions"] == pytest.approx(
                mlflow.pyfunc.load_model(uri).predict(rows)
            )
            refused = requests.post(
                f"{url}/invocations", json={"dataframe_records": [{"user": "u1"}]}
            )
            assert refused.status_code == 400 and "missing inputs ['item']" in refused.text
        installed = call(tools / "pip", "freeze")
        assert not [name for name in ("recmill", "torch", "pyspark") if name in installed]
    shutil.rmtree(tools.parent)
