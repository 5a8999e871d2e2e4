"""A project's own Airflow, on SQLite under its home."""

import os
import re
import subprocess
import sys
from collections import deque
from datetime import date
from importlib.resources import files
from pathlib import Path

from jobs.project import log
from recmill.config import load
from recmill.days import start_of
from recmill.warehouse import Warehouse

AIRFLOW = [sys.executable, "-P", "-m", "airflow"]
OUR_LINE = re.compile(r"(?:^|\s)\d\d:\d\d:\d\d (.*?)\s+\[airflow\.task\.hooks")


class LocalAirflow:
    def __init__(self, config_file: Path) -> None:
        self.config = load(config_file)
        self.home = Warehouse(self.config.home).airflow
        self.log_file = self.home / "commands.log"
        # Settings of another Airflow in the caller's environment must not point us at its database.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("AIRFLOW")}
        self.environment = inherited | {
            "RECMILL_CONFIG": str(config_file.absolute()),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(files("dags")),
            # Scheduler, API server and DAG processor all write to it.
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.home}/airflow.db?timeout=60",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "PYTHONUNBUFFERED": "1",
        }

    def command(self, *arguments: str) -> None:
        """Run `airflow ...`. Its output goes to the log file, and our tasks' lines are shown."""
        self.home.mkdir(0o700, parents=True, exist_ok=True)  # It holds keys and a password.
        shown: deque[str] = deque(maxlen=40)
        with (
            self.log_file.open("a") as record,
            subprocess.Popen(
                [*AIRFLOW, *arguments],
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ) as process,
        ):
            for line in process.stdout or ():
                record.write(line)
                shown.append(line)
                if ours := OUR_LINE.search(line):
                    log.info("  %s", ours[1])
        if process.returncode:
            raise RuntimeError(
                f"{''.join(shown)}`airflow {' '.join(arguments)}` failed; see {self.log_file}"
            )

    def prepare(self) -> None:
        self.command("db", "migrate")
        slots = str(max(self.config.workers // 4, 2))
        self.command("pools", "set", self.config.schedule.pool, slots, "recmill's heavy tasks")

    def run(self, period: str, day: date) -> None:
        """One run of the daily or weekly DAG, task by task, with no scheduler."""
        logical_date = start_of(day, self.config.timezone).isoformat()
        self.command("dags", "test", f"{self.config.name}_{period}", logical_date)
