"""The daily report's account of the lists: the channels, how widely they range, and samples."""

from collections import Counter
from datetime import date
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jobs import ingest, lookup, state
from jobs.latest import About
from jobs.project import Project
from jobs.reports import charts
from recmill import metrics
from recmill.gate import MERGED
from recmill.registry import Registry

USERS = 4
ITEMS = 8
COLUMNS = ["recall", "ndcg", "map", "coverage", "gini", "alone"]


def _samples(project: Project, day: date, active: list[str]) -> list[dict[str, Any]]:
    chosen = np.random.default_rng(day.toordinal()).permutation(sorted(active))[:USERS].tolist()
    users, items = (state.known(project, day, side) for side in ("user", "item"))
    histories = state.known(project, day, "user", "history")
    return [
        {
            "user": user,
            "history": items.take(histories[users.index(user).as_py()].values[:ITEMS]).to_pylist(),
            "recommended": lookup.for_user(project.warehouse, user, day)[1][:ITEMS].to_pylist(),
        }
        for user in sorted(chosen)
    ]


def account(project: Project, day: date, about: About) -> dict[str, Any]:
    config, warehouse = project.config, project.warehouse
    registry = Registry(config, "recall")
    version = registry.find(about.fingerprint)
    logged = registry.client.get_run(str(version.run_id)).data.metrics if version else {}
    names = [*(choice.name for choice in config.channels), MERGED, "final"]

    listed: Counter[str] = Counter()
    with pq.ParquetFile(warehouse.public("recommendations", day)) as file:
        for batch in file.iter_batches(2**20, columns=["item"]):
            listed.update(
                {c["values"]: c["counts"] for c in pc.value_counts(batch["item"]).to_pylist()}
            )
    sources = pq.ParquetFile(warehouse.public("similar", day)).read(["source"])["source"]
    counts, active = {"recommended": listed}, []
    if events := ingest.events(project, [day]).get(day):
        liked = ingest.read(events).filter(pc.field("label") == 1)
        counts["taken that day"] = Counter(liked["item"].to_pylist())
        active = pc.unique(liked["user"]).to_pylist()
    catalogue = listed.keys() | pc.unique(sources).to_pylist()
    spread = {name: [own[item] for item in catalogue] for name, own in counts.items()}
    return {
        "about": about,
        "users": logged.get("users"),
        "ceiling": logged.get("candidates_recall"),
        "channels": {
            name: [logged.get(f"{name}_{column}") for column in COLUMNS] for name in names
        },
        "lorenz": charts.lines(
            "Lorenz curve",
            f"The lists reach {len(listed):,} of {len(catalogue):,} items, with a Gini index of"
            f" {metrics.gini(spread['recommended']):.2f}. The dotted line is an even spread.",
            {name: metrics.lorenz_curve(own) for name, own in spread.items()},
            ("Share of items, from the rarest", "Share of places"),
            diagonal=True,
        ),
        "samples": _samples(project, day, active),
    }
