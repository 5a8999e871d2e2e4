"""A task is one `recmill job` command, in a process of its own."""

import sys
from datetime import date
from typing import Any

from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import BaseOperator, BaseSensorOperator, Context
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
)

from recmill.days import day_of_run
from recmill.errors import NOT_READY_STATUS, SKIPPED_STATUS


class Job(BaseOperator):
    def __init__(self, *, arguments: list[str], zone: str, weekly: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.arguments, self.zone, self.weekly = arguments, zone, weekly
        self.hook: SubprocessHook | None = None
        self.last_line = ""

    def day(self, context: Context) -> date:
        run = context["dag_run"]
        # A backfill hands one conf to all its runs, so only a manual run may name its day.
        if run.run_type == "manual" and (named := context["params"]["day"]):
            return date.fromisoformat(named)
        return day_of_run(run.logical_date, run.run_after, self.zone, self.weekly)

    def command(self, context: Context) -> bool:
        """Run it. False if the day is not ready."""
        self.hook = SubprocessHook()
        # -P keeps a folder named `models` or `jobs` in the working directory from shadowing ours.
        command = [sys.executable, "-P", "-m", "jobs", "job", *self.arguments, "--scheduled"]
        status, self.last_line = self.hook.run_command([*command, "--day", str(self.day(context))])
        if status == SKIPPED_STATUS:
            raise AirflowSkipException(self.last_line)
        if status == 2:  # Bad config or input, which no retry will mend.
            raise AirflowFailException(self.last_line)
        if status not in (0, NOT_READY_STATUS):
            raise AirflowException(f"exit status {status}: {self.last_line}")
        return bool(status == 0)

    def execute(self, context: Context) -> None:
        self.command(context)

    def on_kill(self) -> None:
        if self.hook:
            self.hook.send_sigterm()


class Wait(BaseSensorOperator, Job):
    """Repeats its command until the day is ready."""

    def poke(self, context: Context) -> bool:
        return self.command(context)

    def execute(self, context: Context) -> None:
        try:
            super().execute(context)
        except AirflowSensorTimeout:
            raise AirflowFailException(
                f"{self.last_line}. Gave up after `schedule.wait_hours`; clear the task to go on."
            ) from None
