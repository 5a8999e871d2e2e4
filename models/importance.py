"""Which features a ranker relies on, measured the same way for every ranker."""

import numpy as np
import pyarrow as pa

from models.runtime.arrays import sigmoid
from models.runtime.encoder import Inputs
from models.runtime.model import Model
from recmill.metrics import log_loss


def importance(model: Model, rows: pa.Table) -> dict[str, float]:
    """By how much log loss rises when a feature is shuffled among the rows, highest first.

    Features that say the same thing stand in for each other, so each of them looks small.
    """
    rng, encoder = np.random.default_rng(0), model.encoder
    inputs, labels = encoder.encode(rows), rows["label"].to_numpy()
    order, (slope, intercept) = rng.permutation(len(rows)), model.about["calibration"]
    numbers = {number["name"]: slice(n, n + 1) for n, number in enumerate(encoder.numbers)}
    fields = {field["name"]: span for field, span in encoder.spans()}
    if encoder.history["length"]:
        fields["history"] = slice(encoder.slots, None)
    # The dimensions of a ready-made vector are one feature.
    for name in [name for name in numbers if name.endswith("]")]:
        own, vector = numbers.pop(name), name.rpartition("[")[0]
        numbers[vector] = slice(numbers.get(vector, own).start, own.stop)

    def loss(name: str | None) -> float:
        shuffled = Inputs(inputs.dense.copy(), inputs.ids.copy())
        for values, spans in zip(shuffled, (numbers, fields), strict=True):
            if name in spans:
                values[:, spans[name]] = values[order, spans[name]]
        return log_loss(labels, sigmoid(slope * model.log_odds(shuffled).astype(float) + intercept))

    whole = loss(None)
    rises = {name: loss(name) - whole for name in numbers | fields}
    return dict(sorted(rises.items(), key=lambda pair: -pair[1]))
