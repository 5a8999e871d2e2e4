"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008), by implicit."""

from implicit.cpu.als import AlternatingLeastSquares
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from models.recall import Decaying, Recall
from models.recall.log import Log
from models.recall.lookups import Vectors


class Als(Vectors, Decaying):
    """Matrix factorisation of the positives. Its time is linear in their number."""

    dim: PositiveInt = 64
    """The length of a vector."""
    l2: PositiveFloat = 30
    """The penalty on the vectors."""
    alpha: NonNegativeFloat = 4
    """A positive's confidence is 1 + alpha times its weight; that of any other pair is 1."""
    iterations: PositiveInt = 8
    """Passes over users and items."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        confidence = csr_matrix(log.liked(self.half_life))
        confidence.data = 1 + self.alpha * confidence.data
        with threadpool_limits(1, "blas"):  # implicit has its own threads.
            model = AlternatingLeastSquares(
                self.dim,
                self.l2,
                iterations=self.iterations,
                num_threads=threads,
                random_state=seed,
            )
            model.fit(confidence, show_progress=False)
        return self.nearest(log, model.user_factors, model.item_factors, "dot", seed, threads)
