"""`recmill demo`: the real DAGs on a simulated shop."""

import shlex
import sys
from datetime import date
from pathlib import Path

import mlflow
import pandas as pd
from rich.box import SIMPLE
from rich.console import Console
from rich.table import Table

from jobs import lookup
from jobs.local_airflow import LocalAirflow
from jobs.online.shop import DAYS, MARK
from jobs.project import log
from recmill import metrics
from recmill.config import Config, load
from recmill.days import last_sunday, shift
from recmill.errors import InputError
from recmill.metrics.scores import NAN
from recmill.registry import Registry
from recmill.simulator import Shop, simulate
from recmill.warehouse import Warehouse

SHOWN = {"auc": "AUC", "gauc": "gAUC", "log_loss": "Log loss", "calibration": "Calibration"}


def _shop_in(folder: Path, events: int) -> tuple[Shop, Path]:
    """A second demo in the same folder keeps its files, and any edits to them."""
    mark = folder / MARK
    if folder.exists() and not mark.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds other files. Name a new folder: recmill demo DIR")
    if mark.exists() and mark.read_text() != str(events):
        raise InputError(f"{folder} holds a shop of {mark.read_text()} events. Name a new folder.")
    shop = simulate(events, DAYS)
    folder.mkdir(parents=True, exist_ok=True)
    mark.write_text(str(events))
    if not (folder / "recmill.yaml").exists():
        shop.write(folder)
    return shop, folder / "recmill.yaml"


def _metrics_table(registry: Registry, shop: Shop, day: date) -> Table:
    table = Table(
        "Model",
        "Version",
        *SHOWN.values(),
        "Gate",
        title=f"Tested on {day} (simulated)",
        caption="champion: the one before this day; the truth: the simulator's own probabilities",
        box=SIMPLE,
    )

    def add(
        name: str, version: str, values: dict[str, float], gate: str = "", prefix: str = ""
    ) -> None:
        table.add_row(
            name, version, *(f"{values.get(prefix + key, NAN):.4f}" for key in SHOWN), gate
        )

    logged: dict[str, float] = {}
    for version in registry.versions(day=str(day)):
        values = registry.client.get_run(str(version.run_id)).data.metrics
        add(version.tags["model"], str(version.version), values, version.tags["gate"])
        logged |= values
    if "champion_auc" in logged:
        add("champion", "", logged, prefix="champion_")
    add("popularity", "", logged, prefix="popularity_")
    rows = shop.events[shop.events["time"].dt.date == day]
    add(
        "the truth",
        "",
        metrics.summary(rows["clicked"], rows["probability"], rows["user_id"]),
    )
    return table


def _report(config: Config, config_file: Path, shop: Shop, day: date) -> None:
    console, registry = (
        Console(highlight=False, markup=False, soft_wrap=True),
        Registry(config, "ranker"),
    )
    console.print()
    console.print(_metrics_table(registry, shop, day))
    uri = f"models:/{registry.name}@champion"
    if champion := registry.aliased("champion"):
        console.print(
            f"\nThe champion is {champion.tags['model']}, version {champion.version}: {uri}",
            style="bold",
        )
        [chance] = mlflow.pyfunc.load_model(uri).predict(
            pd.DataFrame({"user": ["u1"], "item": "i1"})
        )
        console.print(f"Loaded from MLflow, it gives u1 a chance of {chance:.3f} to click i1.")
    else:
        console.print(
            "\nNo ranker passed the gate. A larger shop (--events) gives it more to go on."
        )
    if config.channels:
        heading, rows = lookup.for_user(Warehouse(config.home), "u1", None)
        console.print(f"\n{lookup.shown(heading, rows[:5])}")
    tools = Path(sys.executable).parent
    tools = tools.relative_to(Path.cwd()) if tools.is_relative_to(Path.cwd()) else tools
    console.print("\nWhat to try next", style="bold")
    for why, command in {
        "See an item's similar ones": [tools / "recmill", "similar", "-c", config_file, "i1"],
        "Run one more day": [tools / "recmill", "run", "-c", config_file, "--day", shift(day, 1)],
        "Browse Airflow and MLflow": [tools / "recmill", "up", "-c", config_file],
    }.items():
        console.print(f"  {why}:\n    {shlex.join(map(str, command))}")
    if config.reports:
        console.print(f"  Read the day's report: {Warehouse(config.home).reports / str(day)}.html")
    console.print(f"  Use your own logs: copy {config_file} and change its paths and columns.")


def run_demo(folder: Path, events: int) -> None:
    log.info("Simulating a shop in %s. None of its data is real.", folder)
    shop, config_file = _shop_in(folder, events)
    airflow, day = LocalAirflow(config_file), shift(shop.last_day, -1)
    log.info("Setting up Airflow; its full output goes to %s", airflow.log_file)
    airflow.prepare()
    for period, when in (("weekly", last_sunday(day)), ("daily", shift(day, -1)), ("daily", day)):
        log.info("Running the DAG %s_%s for %s", airflow.config.name, period, when)
        airflow.run(period, when)
    _report(load(config_file), config_file, shop, day)
