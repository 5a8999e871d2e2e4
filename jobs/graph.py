"""Step `graph`: a week's visits and item graph."""

from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from features.graph import write_graph
from features.spark import read_days
from jobs import ingest
from jobs.project import Project, log, once
from recmill.days import last_sunday, window
from recmill.errors import Skip
from recmill.warehouse import Output, fingerprint


@once
def graph(project: Project, sunday: date) -> Output | None:
    """None if the window that ends with this Sunday has no positive event."""
    config = project.config
    days = ingest.events(project, window(sunday, config.graph.days))
    events = {day: output for day, output in days.items() if output.meta["positives"]}
    if not events:
        return None

    def build(folder: Path) -> Output:
        log.info("Building the item graph of the week to %s", sunday)
        write_graph(read_days(project.spark, events.values()), config.graph, config.seed, folder)
        positives = sum(output.meta["positives"] for output in events.values())
        return Output(folder, meta={"share": config.graph.max_events / positives})

    inputs = fingerprint(
        [o.digest for o in events.values()], config.graph.model_dump(), config.seed
    )
    return project.warehouse.ensure("graph", sunday, inputs, build)


def steps(output: Output, columns: list[str] | None = None) -> pa.Table:
    """The steps of as many users as `graph.max_events` allows."""
    sampled = pc.field("lot") < output.meta["share"]
    return pq.read_table(output.path / "steps", columns=columns, filters=sampled)


def require(project: Project, day: date) -> date:
    """The Sunday that a weekly step works on."""
    sunday = last_sunday(day)
    if not project.config.embeddings:
        raise Skip("the config has no embeddings")
    if not graph(project, sunday):
        raise Skip(f"there is no positive event in the window that ends with {sunday}")
    return sunday


def run(project: Project, day: date) -> None:
    require(project, day)
