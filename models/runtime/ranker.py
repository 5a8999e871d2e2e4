"""What MLflow loads: weights with a state, taking the frames that callers have."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel
from numpy.typing import NDArray

from models.runtime.arrays import chunks, in_order
from models.runtime.model import Model
from models.runtime.state import State, with_histories


def _category(values: pd.Series) -> pa.Array:
    """Values as ingest spells them, so that 1, 1.0 and "1" are one category."""
    code, distinct = pd.factorize(values)
    text = pd.Series(distinct, dtype=object).map(str).astype(str).str.strip()
    text = text.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    text = text.mask(text.str.lower().isin(["true", "false"]), text.str.lower())
    return pa.array(text, pa.string()).take(pa.array(code, mask=code < 0))


def _microseconds(times: pd.Series, zone: str, default: pd.Timestamp) -> NDArray[np.int64]:
    """Datetimes, ISO text or epoch numbers. Those with no offset are local to `zone`."""

    def parse(value: Any) -> pd.Timestamp:
        if isinstance(value, int | float) or str(value).isdigit():
            if len(str(value)) != 8:  # Eight digits are a date, such as 20240131.
                unit = ["s", "ms", "us", "ns"][np.searchsorted([1e11, 1e14, 1e17], float(value))]
                return pd.Timestamp(int(value), unit=unit, tz="UTC")
            value = str(value)
        time = pd.Timestamp(value)
        return (
            time if time.tz else time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        )

    if isinstance(times.dtype, pd.DatetimeTZDtype):
        return times.fillna(default).dt.as_unit("us").astype("int64").to_numpy()
    code, distinct = pd.factorize(times)
    return np.array([time.value // 1000 for time in [*map(parse, distinct), default]])[code]


class Ranker(PythonModel):
    """A registered version: weights, and the state of the day on which they were tested."""

    def load_context(self, context: Any) -> None:
        self.model = Model(context.artifacts["ranker"])
        self.state = State(context.artifacts["state"])

    def with_state(self, folder: str | Path) -> "Ranker":
        """The same weights on another day's state."""
        other = Ranker()
        other.model, other.state = self.model, State(folder)
        if other.state.schema != self.state.schema:
            raise ValueError(
                f"{folder} was built from a config with other features than this model's"
            )
        return other

    @property
    def _noon(self) -> pd.Timestamp:
        return pd.Timestamp(
            f"{self.state.day + timedelta(1)} 12:00", tz=self.state.schema["timezone"]
        )

    def score(self, rows: pa.Table) -> NDArray[np.float64]:
        """Probabilities for rows as `State.join` takes them.

        Without `time` it is noon of the day after the state's. A context column that is left out
        takes its commonest training value.
        """
        usual = {"time": pa.scalar(self._noon.value // 1000)}
        for name, value in self.model.about["context"].items():
            numeric = name in self.state.schema["numeric"]
            usual[name] = pa.scalar(value, pa.float32() if numeric else pa.string())
        for name in usual.keys() - rows.column_names:
            rows = rows.append_column(name, pa.repeat(usual[name], len(rows)))
        return np.concatenate([np.empty(0), *in_order(self._score, list(chunks(rows)))])

    def _score(self, rows: pa.Table) -> NDArray[np.float64]:
        features = self.state.join(rows, coded=True)
        if self.model.encoder.history["length"]:
            features = with_histories(features, self.state.histories(pc.unique(rows["user"])))
        return self.model.score(features)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> np.ndarray:
        """One probability for each row of a frame with `user` and `item`, in order."""
        frame, schema = model_input, self.state.schema
        if len(frame) == 1:  # MLflow turns a dict of lists into one row that holds the lists.
            frame = frame.explode(
                [name for name in frame if np.ndim(frame[name].iloc[0])] or "user"
            )
        rows = {name: pa.array(frame[name], pa.string()) for name in ("user", "item")}
        if any(ids.null_count for ids in rows.values()):
            raise ValueError("every row needs a user and an item")
        if "time" in frame:
            rows["time"] = _microseconds(frame["time"], schema["timezone"], self._noon)
        for name in self.model.about["context"]:
            if (column := name.removeprefix("context:")) in frame:
                rows[name] = (
                    frame[column].to_numpy(np.float32, na_value=np.nan)
                    if name in schema["numeric"]
                    else _category(frame[column])
                )
        return self.score(pa.table(rows))


set_model(Ranker())
