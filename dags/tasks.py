"""What both DAG files share: a task is one `recmill job` command, in a process of its own."""

import os
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import (
    DAG,
    BaseOperator,
    Context,
    CronDataIntervalTimetable,
    Param,
    cross_downstream,
)
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from recmill.config import Config, load
from recmill.days import day_of_run
from recmill.steps import Step


def projects() -> Iterator[tuple[Path, Config]]:
    """`RECMILL_CONFIG` lists config files the way `PATH` lists folders."""
    for path in filter(None, os.environ.get("RECMILL_CONFIG", "").split(os.pathsep)):
        yield Path(path).absolute(), load(path)


class Job(BaseOperator):
    def __init__(self, *, arguments: list[str], zone: str, weekly: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.arguments, self.zone, self.weekly = arguments, zone, weekly
        self.hook: SubprocessHook | None = None

    def day(self, context: Context) -> date:
        run = context["dag_run"]
        # A backfill hands one conf to all its runs, so only a manual run may name its day.
        if run.run_type == "manual" and (named := context["params"]["day"]):
            return date.fromisoformat(named)
        return day_of_run(run.logical_date, run.run_after, self.zone, self.weekly)

    def execute(self, context: Context) -> None:
        self.hook = SubprocessHook()
        # -P keeps a folder named `models` or `jobs` in the working directory from shadowing ours.
        command = [sys.executable, "-P", "-m", "jobs", "job", *self.arguments]
        result = self.hook.run_command([*command, "--day", str(self.day(context))])
        if result.exit_code == 2:  # Bad config or input, which no retry will mend.
            raise AirflowFailException(result.output)
        if result.exit_code:
            raise AirflowException(f"exit status {result.exit_code}: {result.output}")

    def on_kill(self) -> None:
        if self.hook:
            self.hook.send_sigterm()


def build(path: Path, config: Config, period: str, cron: str, steps: Sequence[Step]) -> DAG:
    """The DAG `<name>_<period>`, in which each step waits for all tasks of the one before."""
    day = Param(
        None,
        type=["null", "string"],
        format="date",
        description="For a manual run: the day to work on.",
    )
    with DAG(
        f"{config.name}_{period}",
        schedule=CronDataIntervalTimetable(cron, config.timezone),
        start_date=datetime(1990, 1, 1, tzinfo=UTC),  # A manual run before it would get no tasks.
        catchup=False,
        params={"day": day},
        tags=["recmill", config.name],
        doc_md="\n".join(f"1. `{step.name}`: {step.doc}" for step in steps),
    ) as dag:
        before: list[Job] = []
        for step in steps:
            tasks = [
                Job(
                    arguments=[
                        step.name,
                        "--config",
                        str(path),
                        *(["--only", only] if only else []),
                    ],
                    zone=config.timezone,
                    weekly=period == "weekly",
                    task_id=f"{step.name}_{only}" if only else step.name,
                    doc_md=step.doc,
                )
                for only in step.tasks(config)
            ]
            cross_downstream(before, tasks)
            before = tasks or before
    return dag
