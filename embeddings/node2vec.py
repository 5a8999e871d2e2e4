"""DeepWalk (Perozzi et al., 2014) and Node2vec (Grover and Leskovec, 2016)."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import PositiveFloat, model_validator

from embeddings.corpus import Corpus
from embeddings.eges import Eges
from embeddings.snapshot import Snapshot
from embeddings.walking import BiasedWalking, Walking
from embeddings.word2vec import Word2vec, centred


class DeepWalk(Walking, Word2vec):
    """Skip-gram over walks that follow the edge weights."""

    trainer: Literal["gensim", "numba"] = "gensim"
    """`numba` is the kernel of `eges` with no side fields, and is faster. It has no CBOW."""

    @model_validator(mode="after")
    def _skip_gram_only(self) -> Self:
        if self.cbow and self.trainer == "numba":
            raise ValueError("`cbow` needs `trainer: gensim`")
        return self

    def fit(self, corpus: Corpus, seed: int, threads: int) -> Snapshot:
        if self.trainer == "numba":
            kernel = Eges(**self.model_dump(include=set(Eges.model_fields)))
            found = kernel.fit(replace(corpus, sides=corpus.sides.select(["id"])), seed, threads)
            return centred(found.items, found.vectors) if len(found.items) else found
        batches = self.walk(corpus, seed, threads)
        return self.train(corpus.items, batches, self.window, True, self.epochs, seed, threads)


class Node2vec(BiasedWalking, DeepWalk):
    """DeepWalk with walks that lean back or outward."""

    q: PositiveFloat = 0.5
    """A step away from the last item's neighbours weighs 1/q."""
