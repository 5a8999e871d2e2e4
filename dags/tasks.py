"""What both DAG files share: the projects, and the making of a DAG from a list of steps."""

import logging
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, Param, cross_downstream

from dags.alerts import post_failure
from dags.operators import Job, Wait
from recmill.config import Config, load
from recmill.errors import InputError
from recmill.steps import READY, Step


def projects() -> Iterator[tuple[Path, Config]]:
    """`RECMILL_CONFIG` lists config files the way `PATH` lists folders."""
    paths = [
        Path(p).absolute() for p in os.environ.get("RECMILL_CONFIG", "").split(os.pathsep) if p
    ]
    seen: dict[str | Path, Path] = {}
    for path in dict.fromkeys(paths):
        try:
            config = load(path)
            for key in (config.name, config.home):
                if seen.setdefault(key, path) != path:
                    raise InputError(f"{path} and {seen[key]} share {key}; each needs its own.")
        except InputError as error:
            if len(paths) == 1:
                raise
            logging.getLogger(__name__).error("%s", error)  # One project must not stop the others.
        else:
            yield path, config


def build(path: Path, config: Config, period: str, cron: str, steps: Sequence[Step]) -> DAG:
    """The DAG `<name>_<period>`, in which each step waits for all tasks of the one before."""
    schedule, clicks = config.schedule, config.events.clicks

    def settings(step: Step, only: str | None = None) -> dict[str, Any]:
        return {
            "task_id": f"{step.name}_{only}" if only else step.name,
            "arguments": [step.name, "--config", str(path), *(["--only", only] if only else [])],
            "zone": config.timezone,
            "weekly": period == "weekly",
            "doc_md": step.doc,
            "outlets": [Asset(f"{config.name}-{step.publishes}")] if step.publishes else [],
            "pool": schedule.pool,
            "retries": schedule.retries,
            "retry_delay": timedelta(minutes=schedule.retry_minutes),
            "execution_timeout": timedelta(hours=schedule.timeout_hours),
            "on_failure_callback": schedule.webhook and partial(post_failure, schedule.webhook),
            "weight_rule": "upstream",  # In a backfill, finish a day before starting another.
            "trigger_rule": "none_failed",  # Each step decides for itself whether it skips.
        }

    day = Param(
        None,
        type=["null", "string"],
        format="date",
        description="For a manual run: the day to work on.",
    )
    with DAG(
        f"{config.name}_{period}",
        description=f"recmill's {period} steps",
        schedule=CronDataIntervalTimetable(cron, config.timezone),
        start_date=datetime(1990, 1, 1, tzinfo=UTC),  # A manual run before it would get no tasks.
        catchup=False,
        params={"day": day},
        tags=["recmill", config.name],
        doc_md="\n".join(f"1. `{step.name}`: {step.doc}" for step in (READY, *steps)),
    ) as dag:
        waiting: dict[str, Any] = {
            "poke_interval": schedule.poll_minutes * 60,
            "timeout": schedule.wait_hours * 3600 + (clicks.window_minutes * 60 if clicks else 0),
        }
        before: list[Job] = [Wait(**settings(READY), **waiting, mode="reschedule")]
        for step in steps:
            tasks = [Job(**settings(step, only)) for only in step.tasks(config)]
            cross_downstream(before, tasks)
            before = tasks or before
    return dag
