import subprocess
import sys

import pytest

from tests.helpers import project, recmill

LOG = {"log.csv": "u,i,t\nu,a,20240101\nu,a,never\n"}


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ("run", {}, "either --day"),
        ("run --day tomorrow", {}, "not a day"),
        ("run --from 2024-01-02 --to 2024-01-01", {}, "is after"),
        ("run --day 2024-01-01 -c other.yaml", {}, "No such file"),
        ("run --day 2024-01-01", {"rankers": ["widedeep"]}, "did you mean 'wide_deep'"),
        (
            "run --day 2024-01-01",
            {"rankers": [{"model": "gbdt", "leafs": 3}]},
            "did you mean 'leaves'",
        ),
        ("run --day 2024-01-01", {"embeddings": [{"model": "node2vec", "p": 0}]}, "node2vec: p"),
        ("job trian --day 2024-01-01", {}, "did you mean 'train'"),
        ("job train --only gbdt --day 2024-01-01", {}, "did you mean 'gbdt_lr'"),
        ("job ingest --day 2024-01-01", {}, "1 of 2 rows (50.0%) were rejected"),
        ("demo .", {}, "holds other files"),
        ("state . --day 2024-01-01", {}, "is in use"),
    ],
)
def test_a_mistake_is_exit_status_2_with_no_trace(tmp_path, arguments, settings, message):
    project(tmp_path, LOG, **settings)
    done = recmill(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (
        2,
        True,
        False,
    ), done.stderr


def test_the_command_line_imports_nothing_heavy():
    script = (
        "import sys, jobs.cli; print(*{'numpy', 'mlflow', 'pyspark', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
