"""The code inside a registered embedding snapshot. It imports nothing of recmill's."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class Vectors(PythonModel):
    def load_context(self, context: Any) -> None:
        table = pq.read_table(Path(context.artifacts["snapshot"]) / "vectors.parquet")
        self.items = pd.Index(table["item"].to_numpy())
        self.cold = table["cold"].to_numpy()
        vectors = table["vector"]
        self.vectors = pc.list_flatten(vectors).to_numpy().reshape(-1, vectors.type.list_size)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> np.ndarray:
        """A row of the result for each `item`; NaN for an item that has no vector."""
        # MLflow turns a dict of lists into one row that holds the lists.
        place = self.items.get_indexer(model_input["item"].explode())
        vectors = np.full((place.size, self.vectors.shape[1]), np.nan, np.float32)
        vectors[place >= 0] = self.vectors[place[place >= 0]]
        return vectors

    def keyed_vectors(self) -> Any:
        """The snapshot as gensim `KeyedVectors`, with the attribute `cold` on each item."""
        from gensim.models import KeyedVectors

        keyed = KeyedVectors(self.vectors.shape[1])
        if len(self.items):
            keyed.add_vectors(list(self.items), self.vectors)
            keyed.expandos["cold"] = self.cold
        return keyed


set_model(Vectors())
