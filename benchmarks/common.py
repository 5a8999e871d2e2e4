"""What the benchmarks share: the data, the examples and the peers' environment."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from jobs.isolation import TUNING
from recmill.errors import Skip

ROOT = Path(__file__).parents[1]
DEFAULT_DATA = ROOT.parent / "shared" / "data"
THREADS = 2

Results = list[dict[str, Any]]


def data(name: str) -> Path:
    """A public data set's folder, under `RECMILL_DATA`."""
    folder = Path(os.environ.get("RECMILL_DATA", DEFAULT_DATA)).absolute() / name
    if not folder.is_dir():
        raise Skip(f"{folder} is missing; set RECMILL_DATA to the folder that holds {name}/")
    return folder


def movielens(table: str) -> pd.DataFrame:
    """MovieLens-100K's `inter`, `user` or `item`. It may not be passed on; RecBole has a copy."""
    file = ROOT / f".venv-peers/recbole/recbole/dataset_example/ml-100k/ml-100k.{table}"
    if not file.exists():
        raise Skip("MovieLens-100K comes with the peers; `make bench` installs them")
    return pd.read_csv(file, sep="\t", dtype=str).rename(columns=lambda name: name.split(":")[0])


def example(name: str, folder: Path, **settings: Any) -> Path:
    """A copy of `examples/<name>.yaml` that reads from `RECMILL_DATA` and writes to `folder`."""
    config = yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text())
    for key in config.keys() & {"events", "items", "users"}:
        config[key]["path"] = str(data(name) / Path(config[key]["path"]).name)
    path = folder / "recmill.yaml"
    path.write_text(yaml.safe_dump(config | {"home": ".recmill"} | settings))
    return path


def peer(script: str, *arguments: object) -> dict[str, Any]:
    """Run `peers/<script>.py` in the peers' environment. Its last line of output is JSON."""
    python = Path(os.environ.get("RECMILL_PEERS", ROOT / ".venv-peers" / "bin" / "python"))
    if not python.exists():
        raise Skip("the peers are not installed; `make bench` installs them")
    command = list(map(str, [python, ROOT / "benchmarks" / "peers" / f"{script}.py", *arguments]))
    threads = dict.fromkeys(["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"], str(THREADS))
    usual = {name: value for name, value in os.environ.items() if name not in TUNING}
    done = subprocess.run(command, capture_output=True, text=True, env=usual | threads)
    if done.returncode:
        raise RuntimeError(f"the peer {script} failed:\n{done.stderr[-3000:]}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started
