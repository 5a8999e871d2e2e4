"""EGES: Enhanced Graph Embedding with Side information (Wang et al., 2018).

An item's vector is a weighted mean of the vector of its id and one for each side field:

    H_v = sum_j softmax(a_v)_j W_j[value of field j for v]

H_v takes the place of skip-gram's input vector, and the weights a_v are learned with it.
"""

from typing import Any, ClassVar

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from embeddings.corpus import Corpus
from embeddings.kernels import alias_tables, draw, in_threads, next_uniform, stream_of
from embeddings.sides import Sides, side_pairs
from embeddings.snapshot import Snapshot
from embeddings.walking import BiasedWalking

POOL, REUSE = 256, 17
"""A thread goes round a pool of negatives, and draws each afresh after so many uses. Their rows
stay in its own cache, where threads would otherwise keep taking them from each other."""


@numba.njit(cache=True, fastmath=True, inline="always")
def _mix(item: int, layer: Any, mixed: NDArray, weights: NDArray) -> None:
    """Write H_v to `mixed`, and each field's weight to `weights`; a missing field gets 0."""
    indptr, rows, fields, shares, table, logits = layer
    weights[:] = 0
    for slot in range(indptr[item], indptr[item + 1]):
        weights[fields[slot]] = np.exp(logits[item, fields[slot]])
    total = weights.sum()
    for field in range(weights.size):
        weights[field] /= total
    mixed[:] = 0
    for slot in range(indptr[item], indptr[item + 1]):
        weight, row = weights[fields[slot]] * shares[slot], rows[slot]
        for d in range(mixed.size):
            mixed[d] += weight * table[row, d]


@numba.njit(cache=True, fastmath=True, inline="always")
def _descend(item: int, layer: Any, mixed: NDArray, weights: NDArray, step: NDArray) -> None:
    """Pass `step`, the wanted change of H_v, back to the field vectors and the logits."""
    indptr, rows, fields, shares, table, logits = layer
    for slot in range(indptr[item], indptr[item + 1]):
        weight, row = weights[fields[slot]] * shares[slot], rows[slot]
        pull = np.float32(0)  # dH/da_j = softmax_j (W_j - H)
        for d in range(mixed.size):
            pull += step[d] * (table[row, d] - mixed[d])
            table[row, d] += weight * step[d]
        logit = logits[item, fields[slot]] + weight * pull
        logits[item, fields[slot]] = min(max(logit, -20), 20)


@numba.njit(cache=True, fastmath=True, inline="always")
def _pull(
    mixed: NDArray, context: NDArray, pairs: Any, count: int, step: NDArray, rate: Any
) -> None:
    """A logistic step for each of the first `count` targets. `step` becomes H_v's wanted change.

    All are scored before any moves, so that the processor fetches their rows side by side.
    """
    targets, labels, errors = pairs
    for n in range(count):
        row, score = targets[n], np.float32(0)
        for d in range(mixed.size):
            score += mixed[d] * context[row, d]
        errors[n] = min(max(score, np.float32(-20)), np.float32(20))
    for n in range(count):
        errors[n] = rate * (labels[n] - np.float32(1) / (np.float32(1) + np.exp(-errors[n])))
    step[:] = 0
    for n in range(count):
        row, error = targets[n], errors[n]
        for d in range(mixed.size):
            before = context[row, d]
            step[d] += error * before
            context[row, d] = before + error * mixed[d]


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _train(
    first: int, last: int, walks: Any, layer: Any, context: NDArray, noise: Any, settings: Any
) -> None:
    tokens, offsets, seeds = walks
    keep, other = noise
    window, negatives, rate_from, rate_to = settings
    dim = context.shape[1]
    mixed, step = np.empty(dim, np.float32), np.empty(dim, np.float32)
    weights = np.empty(layer[5].shape[1], np.float32)
    most = 2 * window * (1 + negatives)
    targets, labels = np.empty(most, np.uint32), np.empty(most, np.float32)
    pairs = targets, labels, np.empty(most, np.float32)
    pool, turn, state = np.empty(POOL, np.uint32), 0, ~seeds[min(first, seeds.size - 1)]
    for slot in range(POOL):
        state, u = next_uniform(state)
        pool[slot] = draw(keep, other, 0, keep.size, u)
    for walk in range(first, last):
        state, start, end = seeds[walk], offsets[walk], offsets[walk + 1]
        rate = np.float32(rate_from + (rate_to - rate_from) * (walk - first) / (last - first))
        for centre in range(start, end):
            _mix(tokens[centre], layer, mixed, weights)
            count = 0
            state, u = next_uniform(state)
            reach = 1 + int(u * window)  # As in word2vec: near neighbours count for more.
            for place in range(max(start, centre - reach), min(end, centre + reach + 1)):
                if place == centre:
                    continue
                targets[count], labels[count] = tokens[place], 1
                count += 1
                for _ in range(negatives):
                    turn += 1
                    if turn % REUSE == 0:
                        state, u = next_uniform(state)
                        pool[turn % POOL] = draw(keep, other, 0, keep.size, u)
                    targets[count], labels[count] = pool[turn % POOL], 0
                    count += targets[count] != tokens[place]
            _pull(mixed, context, pairs, count, step, rate)
            _descend(tokens[centre], layer, mixed, weights, step)


@numba.njit(cache=True)
def _mix_all(layer: Any, vectors: NDArray, weights: NDArray) -> None:
    for item in range(vectors.shape[0]):
        _mix(item, layer, vectors[item], weights[item])


class Eges(BiasedWalking):
    """Pick it when items are new or rare: it builds their vectors from the item table."""

    uses_sides: ClassVar[bool] = True

    def fit(self, corpus: Corpus, seed: int, threads: int) -> Snapshot:
        n = len(corpus.items)
        # The walks are seeded, so they are walked again for each pass in place of being kept.
        counts = np.zeros(n, np.int64)
        for batch in self.walk(corpus, seed, threads):
            counts += np.bincount(batch.tokens, minlength=n)
        seen = np.flatnonzero(counts)
        if not seen.size:
            return Snapshot.empty(self.dim)

        # One table: a row for each item's id (field 0), then one for each value of each field.
        pairs = side_pairs(corpus.sides.filter(pc.field("id").isin(corpus.items.take(seen))))
        pairs["item"] = pc.index_in(pa.array(pairs["id"], pa.string()), corpus.items).to_numpy()
        pairs["row"] = pairs.groupby(["field", "value"]).ngroup()
        values = pairs.drop_duplicates("row").sort_values("row")[["field", "value"]]
        names = corpus.sides.column_names[1:]
        number = pairs["field"].map({name: j for j, name in enumerate(names, 1)})
        items = np.concatenate([np.arange(n), pairs["item"]]).astype(np.int32)
        order = np.argsort(items, kind="stable")
        rng = np.random.default_rng(seed)
        table = (rng.random((n + len(values), self.dim), np.float32) * 2 - 1) / self.dim
        logits = np.zeros((n, 1 + len(names)), np.float32)
        layer = (
            np.concatenate([[0], np.bincount(items).cumsum()]),
            np.concatenate([np.arange(n), n + pairs["row"]]).astype(np.int32)[order],
            np.concatenate([np.zeros(n), number]).astype(np.int32)[order],
            np.concatenate([np.ones(n), pairs["share"]]).astype(np.float32)[order],
            table,
            logits,
        )

        # Arrow's memory begins on a cache line, and NumPy's does not.
        context = np.frombuffer(pa.allocate_buffer(4 * n * self.dim), np.float32).reshape(n, -1)
        context[:] = 0
        noise = alias_tables(np.array([0, n]), counts**0.75)
        done, total = 0, self.epochs * int(counts.sum())
        for _ in range(self.epochs):
            for batch in self.walk(corpus, seed, threads):
                left = 1 - np.array([done, done := done + batch.tokens.size]) / total
                settings = (self.window, self.negatives, *(self.learning_rate * left + 1e-4))
                walks = (batch.tokens, batch.offsets, stream_of(rng, len(batch)))
                in_threads(_train, len(batch), threads, walks, layer, context, noise, settings)

        vectors, weights = np.empty_like(context), np.empty_like(logits)
        _mix_all(layer, vectors, weights)
        # An item with no events has no weights of its own, and takes each field's usual one.
        usual = {name: weights[seen, j][weights[seen, j] > 0] for j, name in enumerate(names, 1)}
        values["weight"] = values["field"].map({f: w.mean() for f, w in usual.items() if w.size})
        sides = Sides(values.reset_index(drop=True), table[n:].astype(np.float32))
        return Snapshot(corpus.items.take(seen), vectors[seen], sides=sides)
