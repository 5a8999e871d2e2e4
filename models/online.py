"""A network that learns as it goes: it scores a batch, and only then is shown its labels."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from models.encoding import grown
from models.ranking.network import Mean, Network, log_odds, saved_members
from models.runtime.arrays import sigmoid
from models.runtime.model import Model

PACE = 0.1
"""Of the learning rate: there is no moving average here to smooth the steps."""


def batches(times: NDArray, size: int) -> list[slice]:
    """Of sorted times. Rows of one moment stay together, so that none sees another's label."""
    ends = times.searchsorted(times[size - 1 :: size], "right")
    return [slice(*pair) for pair in pairwise(np.unique([0, *ends, times.size]))]


def scores(
    ranker: Network, parent: Path, days: Iterable[pa.Table], size: int, min_count: int, threads: int
) -> Iterator[NDArray]:
    """Each day's probabilities, from a ranker that was trained as a parent on earlier days."""
    torch.set_num_threads(threads)
    model = Model(parent)
    encoder, (slope, intercept) = model.encoder, model.about["calibration"]
    members = [ranker.restored(encoder, weights) for weights in saved_members(parent)]
    network = Mean(members)
    descend = ranker.stepper(network, PACE)
    for rows in days:
        inputs, found = encoder.encode(rows), np.empty(len(rows))
        labels, learn = (np.array(rows[name]) for name in ("label", "learn"))
        for batch in batches(rows["time"].to_numpy(), size):
            found[batch] = log_odds(network, inputs.rows(batch))
            if (taught := batch.start + np.flatnonzero(learn[batch])).size:
                dense, ids = map(torch.from_numpy, inputs.rows(taught))
                given = dense, ids, torch.tensor(labels[taught]).float(), None, (slope, intercept)
                descend(torch.stack([ranker.loss(m.train(), *given) for m in members]).sum())
        yield sigmoid(slope * found + intercept)
        encoder = grown(encoder, rows, min_count)
