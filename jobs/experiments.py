"""Step `experiments`: the next day's assignments, and each running experiment's result."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from jobs import channels, ingest
from jobs.online import ab, interleave
from jobs.online.result import Result
from jobs.project import Project, log, once
from recmill.config import Experiment
from recmill.days import shift, span
from recmill.experiments import arm_of
from recmill.registry import Record, Registry
from recmill.warehouse import replacing

ASSIGNMENTS = pa.schema(
    dict.fromkeys(["user", "layer", "experiment", "arm"], pa.string()) | {"version": pa.int32()}
)


@once
def result(project: Project, experiment: Experiment, day: date) -> Result:
    """From the events through `day`, or through the experiment's end."""
    last, kind = min(day, experiment.end), "Interleaving" if experiment.interleave else "A/B test"
    if not ingest.parts(project).keys() & span(experiment.start, last):
        waiting = f"Wait: the log has no events of its days, which begin on {experiment.start}."
        return Result(f"{kind} {experiment.name}", "plain", waiting)
    passed = f"day {(last - experiment.start).days + 1} of {experiment.days}"
    title = f"{kind} {experiment.name}: {passed}, through {last}"
    return (interleave if experiment.interleave else ab).result(project, experiment, last, title)


def results(project: Project, day: date) -> list[Result]:
    return [result(project, e, day) for e in project.config.experiments if e.runs_on(day)]


def recorded(project: Project, experiment: Experiment, day: date) -> Result:
    """The result, which MLflow holds once."""
    found, day = result(project, experiment, day), min(day, experiment.end)
    if found.metrics:
        tags = {"experiment": experiment.name, "decision": found.decision}
        params = experiment.model_dump(mode="json", exclude_none=True)
        record = Record(found.digest(day), experiment.name, day, tags, params, found.metrics)
        command = "interleave" if experiment.interleave else "ab"
        Registry(project.config, "ranker").log_once(record, command)
    return found


def _assign(project: Project, day: date, experiments: list[Experiment]) -> None:
    users = channels.log_of(project, day).users.to_pylist()
    with (
        replacing(project.warehouse.public("assignments", day)) as draft,
        pq.ParquetWriter(draft, ASSIGNMENTS) as writer,
    ):
        for e in experiments:
            versions = {arm.name: arm.version for arm in e.arms}
            arms = {user: arm for user in users if (arm := arm_of(e, user))}
            named = ([name] * len(arms) for name in (e.layer, e.name))
            columns = [
                list(arms),
                *named,
                list(arms.values()),
                list(map(versions.get, arms.values())),
            ]
            writer.write_table(pa.table(columns, schema=ASSIGNMENTS))


def run(project: Project, day: date) -> None:
    experiments = project.config.experiments
    coming = [e for e in experiments if e.runs_on(shift(day, 1))]
    if coming and channels.history(project, day):
        _assign(project, day, coming)
    for experiment in (e for e in experiments if e.runs_on(day)):
        found = recorded(project, experiment, day)
        log.info("%s. %s", found.title, found.decision)
