"""Training on sequences of items with gensim."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from embeddings.corpus import Sequences
from embeddings.methods import Method
from embeddings.snapshot import Snapshot


def centred(items: pa.Array, vectors: np.ndarray) -> Snapshot:
    """Negative sampling pushes all vectors one way, which would swamp their cosines."""
    return Snapshot(items, vectors - vectors.mean(0))


class Word2vec(Method):
    cbow: bool = False
    """Predict an item from its window, in place of skip-gram."""

    def train(
        self,
        items: pa.Array,
        batches: Iterable[Sequences],
        window: int,
        shrink: bool,
        epochs: int,
        seed: int,
        threads: int,
    ) -> Snapshot:
        """Vectors for the items that occur. With `shrink`, near neighbours count for more."""
        from gensim.models import Word2Vec

        # Tokens are item numbers as text: gensim would split ids on spaces, and take integer
        # keys for row positions. From a file it trains without holding the GIL.
        names = pa.array(np.arange(len(items))).cast(pa.string())
        counts = np.zeros(len(items), np.int64)
        plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        with TemporaryDirectory() as scratch:
            path = Path(scratch) / "sequences.txt"
            with path.open("wb") as file:
                for batch in batches:
                    counts += np.bincount(batch.tokens, minlength=len(items))
                    lists = pa.LargeListArray.from_arrays(batch.offsets, names.take(batch.tokens))
                    pyarrow.csv.write_csv(
                        pa.table([pc.binary_join(lists, " ")], ["_"]), file, plain
                    )
            seen = np.flatnonzero(counts)
            if not seen.size:
                return Snapshot.empty(self.dim)
            model = Word2Vec(
                vector_size=self.dim,
                sg=not self.cbow,
                negative=self.negatives,
                window=window,
                shrink_windows=shrink,
                alpha=self.learning_rate,
                min_count=1,
                sample=0,  # Made for text, this would drop most of a small catalogue's events.
                seed=seed,
                workers=threads,
            )
            model.build_vocab_from_freq({str(n): int(counts[n]) for n in seen})
            model.train(corpus_file=str(path), total_words=int(counts.sum()), epochs=epochs)
        return centred(items.take(seen), model.wv[[str(n) for n in seen]])
