"""The code inside a registered version of `<name>-recall`. It imports nothing of recmill's."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

FORMAT = 1
COLUMNS = ["item", "score", "channel"]


class Lists:
    """A file of lists, each of them in one piece and best first."""

    def __init__(self, file: Path, key: str) -> None:
        table = pq.read_table(
            file, columns=[key, *COLUMNS], read_dictionary=[key, "item", "channel"]
        )
        self.rows = table.to_pandas()
        starts = np.flatnonzero(np.diff(self.rows[key].cat.codes, prepend=-1))
        self.keys = pd.Index(self.rows.pop(key).iloc[starts].astype(object))
        self.starts = np.append(starts, len(self.rows))

    def of(self, keys: list[str]) -> pd.DataFrame:
        places = self.keys.get_indexer(pd.unique(np.array(keys, object)))
        spans = [np.arange(self.starts[n], self.starts[n + 1]) for n in places[places >= 0]]
        found = self.rows.iloc[np.concatenate([np.empty(0, int), *spans])]
        return found.astype({"item": object, "channel": object})


class Candidates(PythonModel):
    def load_context(self, context: Any) -> None:
        folder = Path(context.artifacts["tables"])
        if (found := json.loads((folder / "recall.json").read_bytes())["format"]) != FORMAT:
            raise ValueError(f"{folder} has format {found}; this model reads {FORMAT}")
        self.candidates = Lists(folder / "candidates.parquet", "user")
        self.similar = Lists(folder / "similar.parquet", "source")
        self.popular = pq.read_table(folder / "popular.parquet", columns=COLUMNS).to_pandas()

    def _for_user(self, user: str) -> pd.DataFrame:
        return self.candidates.of([user]) if user in self.candidates.keys else self.popular

    def _for_items(self, items: list[str]) -> pd.DataFrame:
        """Their similar items, with the scores summed; then popular ones, if those are few."""
        found = self.similar.of(items).sort_values("score", ascending=False, kind="stable")
        summed = found.groupby("item", sort=False, as_index=False).agg(
            {"score": "sum", "channel": "first"}
        )
        summed = summed.sort_values("score", ascending=False, kind="stable")
        spare = self.popular[~self.popular["item"].isin([*items, *summed["item"]])].assign(score=0)
        summed = summed[~summed["item"].isin(items)]
        filled = pd.concat([summed, spare[: max(len(self.popular) - len(summed), 0)]])
        return filled.astype({"score": float})

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Candidates for each row's `user` or `items`, or for a whole column `item` as one list."""
        given = [name for name in ("user", "items", "item") if name in model_input]
        if len(given) != 1 or model_input[given[0]].isna().any():
            raise ValueError("give one column, with no value missing: `user`, `items` or `item`")
        asked = model_input[given[0]]
        if given != ["items"]:  # MLflow turns a dict of lists into one row that holds the lists.
            asked = asked.explode()
        if given == ["user"]:
            answers = [self._for_user(user) for user in asked]
        else:
            answers = [
                self._for_items(list(ids)) for ids in ([asked] if given == ["item"] else asked)
            ]
        answers = [answer[: (params or {}).get("k") or None] for answer in answers]
        sizes = np.array([len(answer) for answer in answers], int)
        found = pd.concat(answers or [self.popular[:0]], ignore_index=True)
        found.insert(0, "row", np.arange(sizes.size).repeat(sizes))
        if given == ["user"]:
            found.insert(1, "user", np.array(asked, object).repeat(sizes))
        found.insert(len(found.columns) - 2, "rank", found.groupby("row").cumcount() + 1)
        return found


set_model(Candidates())
