"""Item2vec (Barkan and Koenigstein, 2016)."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from embeddings.corpus import Corpus, Sequences
from embeddings.snapshot import Snapshot
from embeddings.word2vec import Word2vec


class Item2vec(Word2vec):
    """Skip-gram over sets: every two items of a visit or history are a pair, in any order.

    The cost grows with the square of a set's size.
    """

    scope: Literal["visit", "history"] = "history"
    """What makes one window: a visit, or all of a user's history."""
    max_length: int = Field(50, ge=2, le=10_000)
    """A longer one is cut, in time order, into equal pieces of at most this many items."""
    epochs: PositiveInt | None = None
    """Passes over the sets. By default 2 to 30: enough for 500 pairs for the average item."""

    def sets(self, corpus: Corpus, seed: int) -> Sequences:
        keys = ["user", "visit"] if self.scope == "visit" else ["user"]
        steps = corpus.steps.select([*keys, "item"]).to_pandas().drop_duplicates()
        sets = steps.groupby(keys, sort=False)["item"]
        size = sets.transform("size").to_numpy()
        piece = sets.cumcount().to_numpy() * -(-size // self.max_length) // size
        number, _ = pd.factorize(sets.ngroup().to_numpy() * (piece.max(initial=0) + 1) + piece)
        # Shuffled, so that no user's sets all come last, where the learning rate is lowest.
        shuffled = np.random.default_rng(seed).permutation(number.max(initial=-1) + 1)[number]
        order = np.argsort(shuffled, kind="stable")
        return Sequences.of(steps["item"].to_numpy()[order], np.bincount(shuffled))

    def fit(self, corpus: Corpus, seed: int, threads: int) -> Snapshot:
        sets = self.sets(corpus, seed)
        sizes = np.diff(sets.offsets)
        enough = 500 * np.unique(sets.tokens).size / max(sizes @ (sizes - 1), 1)
        epochs = self.epochs or int(np.clip(np.ceil(enough), 2, 30))
        return self.train(corpus.items, [sets], self.max_length, False, epochs, seed, threads)
