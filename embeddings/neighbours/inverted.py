"""faiss: inverted lists of 4-bit product codes, whose best matches are then ranked exactly."""

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from embeddings.neighbours.index import Index, Metric

MIN_CODED = 10_000
"""Fewer vectors are too few to learn codes from, so their lists hold them whole."""


class Inverted(Index):
    def __init__(self, vectors: NDArray, metric: Metric, threads: int, seed: int) -> None:
        super().__init__(vectors, metric, threads)
        faiss.omp_set_num_threads(threads)
        size, dim = vectors.shape
        self.lists = max(min(int(size**0.5), size // 40), 1)
        self.coded = size >= MIN_CODED
        layout = f"PQ{(dim + 1) // 2}x4fsr,RFlat" if self.coded else "Flat"
        nearness = faiss.METRIC_INNER_PRODUCT if metric == "dot" else faiss.METRIC_L2
        self.index: Any = faiss.index_factory(dim + dim % 2, f"IVF{self.lists},{layout}", nearness)
        self.inverted = faiss.extract_index_ivf(self.index)
        self.inverted.cp.min_points_per_centroid = 1
        sample = np.random.default_rng(seed).permutation(size)[: max(64 * self.lists, MIN_CODED)]
        self.index.train(self._even(self.vectors[sample]))
        self.index.add(self._even(self.vectors))

    def _even(self, vectors: NDArray) -> NDArray:
        """A code stands for two dimensions."""
        return np.pad(vectors, ((0, 0), (0, 1))) if vectors.shape[1] % 2 else vectors

    def tune(self, measure: Callable[[], float], recall: float) -> None:
        """Probe more lists, or rank more matches exactly: each time, whichever gains more."""

        def tried(probes: int, matches: float) -> tuple[float, int, float]:
            self.inverted.nprobe = probes
            if self.coded:
                self.index.k_factor = matches
            return measure(), probes, matches

        found, probes, matches = tried(1, 1.5)
        while found < recall and probes < self.lists:
            wider = min(int(probes * 1.3) + 1, self.lists), matches
            found, probes, matches = max(tried(*wider), tried(probes, matches * 1.3))
        tried(probes, matches)
        self.facts["index_share_searched"] = probes / self.lists

    def _nearest(self, queries: NDArray, k: int) -> NDArray:
        return np.asarray(self.index.search(self._even(queries), k)[1])
