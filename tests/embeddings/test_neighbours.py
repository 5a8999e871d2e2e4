import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from benchmarks.neighbours import clustered
from embeddings.neighbours import Search
from embeddings.neighbours.index import Exact, share_found
from embeddings.top import first_allowed, top_of_product, top_of_scores

METRICS = ["dot", "cosine", "euclidean"]
cases = given(st.integers(0, 1000), st.integers(1, 600), st.integers(1, 12))


def naive(scores, k):
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    found = np.where(np.take_along_axis(scores, order, 1) > -np.inf, order, -1)
    return np.pad(found, ((0, 0), (0, k - found.shape[1])), constant_values=-1)


@cases
def test_the_top_of_dense_scores_with_ties_and_exclusions(seed, columns, k):
    rng = np.random.default_rng(seed)
    scores, barred = rng.integers(9, size=(4, columns)), rng.random((4, columns)) < 0.3
    found = top_of_scores(scores, k, csr_array(barred)).places
    assert np.array_equal(found, naive(np.where(barred, -np.inf, scores), k))


@cases
def test_the_top_of_a_sparse_product(seed, columns, k):
    rng = np.random.default_rng(seed)
    left, right = rng.poisson(0.5, (5, 7)), rng.poisson(0.3, (7, columns))
    barred, product = rng.random((5, columns)) < 0.3, left @ right
    found = top_of_product(csr_array(left), csr_array(right), k, csr_array(barred), 2).places
    assert np.array_equal(found, naive(np.where(barred | (product == 0), -np.inf, product), k))


def test_first_allowed_drops_repeats_gaps_and_exclusions():
    barred = csr_array(np.array([[0, 0, 0, 0], [0, 1, 0, 1]]))
    assert first_allowed(np.array([3, -1, 3, 1, 0]), 2, barred).tolist() == [[3, 1], [0, -1]]


@pytest.mark.parametrize("metric", METRICS)
def test_exact_search(metric):
    rng = np.random.default_rng(0)
    items, queries = rng.normal(size=(9000, 7)), rng.normal(size=(300, 7))
    barred = rng.random((300, 9000)) < 0.1
    near = queries @ items.T if metric == "dot" else -cdist(queries, items, metric)
    found = Exact(items, metric, 2).search(queries, 10, csr_array(barred))
    assert (found == naive(np.where(barred, -np.inf, near), 10)).mean() > 0.999


@pytest.fixture(scope="module")
def vectors():
    return np.split(clustered(13_000, np.random.default_rng(0))[:, :15], [12_000, 12_500])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("size", [30, 12_000])
def test_faiss_reaches_the_recall_asked_for_and_says_so(vectors, metric, size):
    items, tuning, queries = vectors
    index = Search(kind="faiss").index(items[:size], metric, tuning, 20, 0, 1)
    exact = Exact(items[:size], metric, 1)
    found = share_found(index.search(queries, 20), exact.search(queries, 20))
    assert found > 0.95
    assert index.facts["index_recall"] == pytest.approx(found, abs=0.02)

    nearest = exact.search(queries, 5)
    barred = csr_array((np.ones(nearest.size), nearest.ravel(), np.arange(501) * 5), (500, size))
    rest = index.search(queries, 20, barred)
    assert share_found(rest, nearest) == 0
    assert share_found(rest, exact.search(queries, 20, barred)) > 0.93


@pytest.mark.parametrize(
    ("family", "metric"), [("hyperplanes", "cosine"), ("buckets", "euclidean")]
)
def test_more_tables_find_more_and_more_hashes_fewer(vectors, family, metric):
    def recall(tables, hashes):
        search = Search(kind="lsh", family=family, tables=tables, hashes=hashes)
        return search.index(vectors[0], metric, vectors[1], 10, 0, 2).facts["index_recall"]

    assert recall(4, 16) < recall(4, 8) < recall(40, 8)
    assert recall(40, 8) > 0.97


def test_hyperplanes_collide_as_the_angle_says():
    pair = np.array([[1, 0], [0.5, 0.75**0.5]])  # 60 degrees apart.
    index = Search(kind="lsh", tables=3000, hashes=2).index(pair, "cosine", pair, 1, 0, 1)
    same = [np.ptp(index.hashed(pair, table)) == 0 for table in range(3000)]
    assert np.mean(same) == pytest.approx((1 - 1 / 3) ** 2, abs=0.03)


def test_the_default_follows_from_the_size_and_from_whether_faiss_gains():
    rng = np.random.default_rng(0)
    topics, noise = clustered(50_001, rng), rng.normal(size=(50_001, 32))
    indexes = [Search().index(v, "dot", v[:200], 20, 0, 2) for v in (topics[1:], topics, noise)]
    assert [type(index).__name__ for index in indexes] == ["Exact", "Inverted", "Exact"]
