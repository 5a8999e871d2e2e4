"""The options of the methods that walk the item graph."""

from collections.abc import Iterator

from pydantic import Field, PositiveFloat, PositiveInt

from embeddings.corpus import Corpus, Sequences
from embeddings.methods import Method
from embeddings.walks import walks


class Walking(Method):
    """A method that learns from walks on the item graph."""

    walks: PositiveInt = 20
    """Walks from each item."""
    epochs: PositiveInt = 1
    """Passes over the walks."""
    length: int = Field(20, ge=2, le=10_000)
    """Items in a walk that meets no dead end."""
    window: PositiveInt = 5
    """How many steps apart two items can be and still make a pair."""

    def bias(self) -> tuple[float, float]:
        return 1, 1

    def walk(self, corpus: Corpus, seed: int, threads: int) -> Iterator[Sequences]:
        return walks(corpus.graph, self.walks, self.length, *self.bias(), seed, threads)


class BiasedWalking(Walking):
    p: PositiveFloat = 1
    """A step back weighs 1/p."""
    q: PositiveFloat = 1
    """A step away from the last item's neighbours weighs 1/q."""

    def bias(self) -> tuple[float, float]:
        return self.p, self.q
