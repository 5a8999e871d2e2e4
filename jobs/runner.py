"""Running steps: one at a time for Airflow, or all of them for a range of days."""

from datetime import date
from importlib import import_module
from types import ModuleType

from jobs.isolation import workers
from jobs.project import Project, log
from recmill.config import Choice
from recmill.days import last_sunday
from recmill.errors import InputError, Skip
from recmill.options import suggest
from recmill.steps import DAILY, STEPS, WEEKLY, Step


def _module(step: Step) -> ModuleType:
    return import_module(f"jobs.{step.name}")


def _choices(project: Project, step: Step, only: str | None = None) -> list[Choice]:
    choices = {c.name: c for c in getattr(project.config, step.each)} if step.each else {}
    if only and only not in choices:
        hint = suggest(only, list(choices)) if choices else "it has one task"
        raise InputError(f"--only: step {step.name} has no {only!r}; {hint}")
    return [choices[only]] if only else list(choices.values())


def run_step(project: Project, step: Step, day: date, only: str | None = None) -> bool:
    """False if the step had nothing to do for this day."""
    choices = _choices(project, step, only)
    try:
        if not step.wanted(project.config):
            raise Skip("the config does not ask for it")
        for arguments in [(choice,) for choice in choices] if step.each else [()]:
            _module(step).run(project, day, *arguments)
    except Skip as reason:
        log.info("Skipping %s for %s: %s", step.name, day, reason)
        return False
    return True


def check(project: Project) -> None:
    """The models' own options."""
    for step in STEPS.values():
        for choice in _choices(project, step):
            _module(step).check(project, choice)
    import_module("jobs.recommend").check(project)


def run_days(project: Project, days: list[date]) -> None:
    config = project.config
    with workers():
        check(project)  # A mistyped option should not wait for Spark.
        order = []
        for day in days:
            order += [(step, last_sunday(day)) for step in WEEKLY if config.embeddings]
            order += [(step, day) for step in DAILY]
        for step, day in dict.fromkeys(order):
            if step.wanted(config):
                run_step(project, step, day)
