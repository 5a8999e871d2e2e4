"""Step `report_embeddings`: the week's page, with a map and sample neighbours of each snapshot."""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from embeddings.neighbours.index import Exact, unit
from embeddings.snapshot import Snapshot
from embeddings.top import each_itself
from jobs import embed, evaluate_embeddings, ingest
from jobs.graph import graph, require, steps
from jobs.project import Project
from jobs.reports import charts, pages
from recmill.days import shift
from recmill.slices import grouped

MAPPED = 500
SAMPLES = [0, 1, 10, 30, 100, 300]
"""The ranks, by popularity, of the items whose neighbours are shown."""
NEIGHBOURS = 5


def _groups(project: Project, sunday: date, items: pd.Index) -> tuple[str, np.ndarray]:
    """What the map is coloured by: the first attribute that has a fair number of values."""
    table = ingest.categories(project, "item", shift(sunday, 1)).to_pandas().set_index("id")
    names = [name for name in table if name in project.schema.categorical + project.schema.multi]
    columns = {n: table[n].explode().groupby("id").first().reindex(items) for n in names}
    for name, own in columns.items():
        if 3 < own.nunique() <= 60:
            return name.partition(":")[2], grouped(own.to_numpy())
    return "popularity", np.where(np.arange(items.size) < items.size / 5, "head", "tail")


def _account(
    project: Project, sunday: date, snapshot: Snapshot, popular: pd.Index
) -> dict[str, Any]:
    ids = pd.Index(snapshot.items.to_pandas())
    places = ids.get_indexer(popular)
    places = places[places >= 0][:MAPPED]
    if places.size < 5:
        return {"map": None, "neighbours": {}}
    with threadpool_limits(1):
        layout = TSNE(perplexity=min(30, places.size / 4), max_iter=400, random_state=0)
        points = layout.fit_transform(unit(snapshot.vectors[places]))
    by, groups = _groups(project, sunday, ids[places])
    asked = places[[rank for rank in SAMPLES if rank < places.size]]
    index = Exact(snapshot.vectors, "cosine", 1)
    near = index.search(snapshot.vectors[asked], NEIGHBOURS, each_itself(asked, ids.size))
    note = f"The {places.size} most popular items by t-SNE, coloured by {by}."
    return {
        "map": charts.scatter("Map", note, points, groups),
        "neighbours": {ids[a]: list(ids[n[n >= 0]]) for a, n in zip(asked, near, strict=True)},
    }


def run(project: Project, day: date) -> None:
    config, sunday = project.config, require(project, day)
    source, titles = graph(project, sunday), pages.titles(project, sunday)
    outputs = {choice.name: embed.snapshot(project, sunday, choice) for choice in config.embeddings}
    measured = {c.name: evaluate_embeddings.metrics(project, sunday, c) for c in config.embeddings}

    def page() -> str:
        assert source
        counts = steps(source, ["item"])["item"].to_pandas().value_counts().sort_index()
        popular = counts.sort_values(ascending=False, kind="stable").index
        accounts = {
            name: _account(project, sunday, Snapshot.load(output.path), popular)
            for name, output in outputs.items()
            if output
        }
        values = {"measured": measured, "accounts": accounts, "titles": titles}
        return pages.rendered("weekly.html", config=config, day=sunday, **values)

    inputs = [output and output.digest for output in outputs.values()], measured, titles
    pages.publish(project, f"{sunday}-embeddings", sunday, inputs, page)
