"""`recmill evaluate FILE`: the pipeline's metrics for predictions that any system made."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.box import SIMPLE
from rich.console import Console
from rich.table import Table

from jobs.sheets import column_in, numbers_in, table_in
from recmill import metrics, slices
from recmill.config import Gate
from recmill.errors import InputError
from recmill.gate import Estimate, Judge
from recmill.metrics.lists import Hits

OF_PROBABILITIES = [
    "normalized_entropy",
    "calibration",
    "calibration_error",
    "accuracy",
    "precision",
    "recall",
    "f1",
    "rmse",
]


def read(file: Path, names: dict[str, str], by: list[str]) -> pd.DataFrame:
    """Columns under the keys of `names`, and `by:<column>`. `item` and `model` may be absent."""
    frame, found = table_in(file, list(names.values())), {}
    for key, name in (names | {f"by:{name}": name for name in by}).items():
        if name.casefold() in frame or key not in ("item", "model") or name != key:
            found[key] = column_in(file, frame, name, f"--{key.partition(':')[0]}")
    for key in found.keys() & {"label", "score"}:
        found[key] = numbers_in(file, found[key])
    for key in found.keys() & names.keys():
        if missing := int((found[key].isna() | (found[key] == "")).sum()):
            raise InputError(f"{file}: {names[key]} is empty in {missing:,} rows.")
    if not len(frame):
        raise InputError(f"{file} has no rows.")
    rows = pd.DataFrame({"model": names["score"]} | found)
    return rows.astype({key: str for key in ("user", "item", "model") if key in rows})


def _estimates(rows: pd.DataFrame, k: int) -> dict[str, Estimate | tuple[float]]:
    y, s, users = (rows[name].to_numpy() for name in ("label", "score", "user"))
    judge, user = Judge(Gate(), y, users), pd.factorize(users)[0]
    if not np.isin(y, (0, 1)).all():
        squared, absolute = judge.mean((y - s) ** 2), judge.mean(np.abs(y - s))
        return {"rmse": tuple(np.sqrt(squared)), "mae": absolute, "mape": (metrics.mape(y, s),)}
    own, by_user = judge.intervals(s), metrics.gauc_details(y, s, user, "clicks")
    found: dict[str, Any] = {
        "auc": own["auc"],
        "gauc": own["gauc"],
        "gauc_by_clicks": (by_user.value,),
    }
    found |= {"one_class_users": (by_user.left_out,), "pr_auc": (metrics.average_precision(y, s),)}
    if ((s >= 0) & (s <= 1)).all():
        found["log_loss"] = own["log_loss"]
        for name in OF_PROBABILITIES:
            found[name] = (getattr(metrics, name)(y, s),)
    hits, first = (
        Hits.of_rows(user, y, s, np.bincount(user, y).astype(int), k),
        np.unique(user, return_index=True)[1],
    )
    at_k = {"precision": hits.precision, "recall": hits.recall, "hit_rate": hits.hit_rate}
    at_k |= {"mrr": hits.reciprocal_rank, "map": hits.average_precision, "ndcg": hits.ndcg}
    found |= {f"{name}@{k}": judge.mean(values(), first) for name, values in at_k.items()}
    if "item" in rows:
        top = rows.sort_values("score", ascending=False, kind="stable").groupby("user").head(k)
        counts = top["item"].value_counts().reindex(rows["item"].unique(), fill_value=0)
        found |= {f"coverage@{k}": ((counts > 0).mean(),), f"gini@{k}": (metrics.gini(counts),)}
    return found


def _slices(models: dict[str, pd.DataFrame]) -> dict[str, list[Any]]:
    """Models that scored the same rows are sliced together, and so compared."""
    keys = [key for key in next(iter(models.values())) if key not in ("model", "score")]
    ordered = {
        name: rows.sort_values(keys, kind="stable", ignore_index=True)
        for name, rows in models.items()
    }
    first = next(iter(ordered.values()))
    shared = all(rows[keys].equals(first[keys]) for rows in ordered.values())
    found: dict[str, list[Any]] = {"slices": [], "reversals": []}
    for group in [ordered] if shared else [{name: rows} for name, rows in ordered.items()]:
        rows = next(iter(group.values()))
        by = {
            key[3:]: slices.grouped(rows[key].to_numpy()) for key in keys if key.startswith("by:")
        }
        if "item" in rows:
            counts = rows.groupby("item")["item"].transform("size").to_numpy()
            by["item popularity"] = slices.head_and_tail(rows["item"].to_numpy(), counts)
        judge = Judge(Gate(), rows["label"].to_numpy(), rows["user"].to_numpy())
        scores = {name: own["score"].to_numpy() for name, own in group.items()}
        parts = slices.sliced(judge.labels, scores, by)
        found["slices"] += map(asdict, parts)
        found["reversals"] += slices.reversals(judge, scores, by, parts)
    return found


def measured(rows: pd.DataFrame, k: int) -> dict[str, Any]:
    models, ends = dict(list(rows.groupby("model", sort=False))), ("value", "low", "high")
    found = {
        model: {name: dict(zip(ends, v, strict=False)) for name, v in _estimates(own, k).items()}
        for model, own in models.items()
    }
    binary = rows["label"].isin([0, 1]).all()
    return {"models": found} | (_slices(models) if binary else {"slices": [], "reversals": []})


def _cell(value: float | None = None, low: float | None = None, high: float = 0) -> str:
    if value is None or np.isnan(value):
        return "-"
    shown = f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    return shown if low is None else f"{shown} ({low:.4f} to {high:.4f})"


def show(found: dict[str, Any], as_json: bool) -> None:
    if as_json:  # JSON has no NaN.
        print(json.dumps(json.loads(json.dumps(found), parse_constant=lambda _: None), indent=2))
        return
    console, models = (
        Console(markup=False, emoji=False, highlight=False, width=120),
        found["models"],
    )
    table = Table("Metric", *models, box=SIMPLE, caption="95% intervals, over users")
    for name in dict.fromkeys(name for own in models.values() for name in own):
        table.add_row(name, *(_cell(**own.get(name, {})) for own in models.values()))
    console.print(table)
    if found["slices"]:
        table = Table("AUC by", "Slice", "Rows", "Positive", *models, box=SIMPLE)
        for part in found["slices"]:
            aucs = (_cell(part["auc"].get(name)) for name in models)
            table.add_row(
                part["by"], part["value"], f"{part['rows']:,}", f"{part['rate']:.1%}", *aucs
            )
        console.print(table, *found["reversals"], sep="\n")
