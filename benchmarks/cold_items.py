"""Link AUC for items with at most two events.

Each method is trained on a week's window with default settings, and tested on the links of the
following week. Both get the same walks. See `embeddings.evaluation` for the measure.
"""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common import Results, example
from embeddings.evaluation import evaluate
from embeddings.snapshot import Snapshot
from jobs import embed
from jobs.graph import graph
from jobs.project import Project
from recmill.config import load
from recmill.days import shift

SUNDAYS = {"kuairand": date(2022, 5, 1), "movietweetings": date(2013, 8, 18)}


def measure(name: str, folder: Path) -> Results:
    sunday = SUNDAYS[name]
    config = load(example(name, folder, embeddings=["deepwalk", "eges"]))
    project = Project(config)
    one_week = Project(
        config.model_copy(update={"graph": config.graph.model_copy(update={"days": 7})})
    )
    before, after = graph(project, sunday), graph(one_week, shift(sunday, 7))
    assert before and after
    steps = pq.read_table(before.path / "steps").filter(~pc.field("held_out"))
    events, links = steps["item"].to_pandas().value_counts(), pq.read_table(after.path / "edges")
    results = []
    for choice in config.embeddings:
        snapshot = embed.snapshot(project, sunday, choice)
        assert snapshot
        found = evaluate(Snapshot.load(snapshot.path), links, events)
        shown = {
            key: round(found[key], 4) for key in ("link_auc_rare", "link_auc", "items", "links")
        }
        results.append({"log": name, "method": choice.name, **shown})
    return results


def run() -> Results:
    results = []
    for name in SUNDAYS:
        with TemporaryDirectory() as scratch:
            results += measure(name, Path(scratch))
    return results
