import numpy as np
import pyarrow as pa
import pytest

from models.encoding import fit_encoder
from models.runtime.arrays import Index, places
from models.runtime.encoder import EMPTY, OTHER
from models.runtime.state import similarities, with_histories
from recmill.config import Numeric


def test_rare_and_unseen_values_share_a_place_and_move_no_other():
    train = pa.table(
        {
            "c": ["m", "m", "m", None, None, "rare"],
            "tags": [["x", "y"], ["x"], ["y", "z"], [], None, ["x"]],
        }
    )
    encoder = fit_encoder(train, {}, min_count=2)
    inputs = encoder.encode(
        pa.table(
            {
                "c": ["a new first", "m", None, "rare"],
                "tags": [["y", "x"], ["z"], None, ["x", "q", "y"]],
            }
        )
    )
    assert inputs.ids.tolist() == [
        [OTHER, 3, 2],
        [2, OTHER, EMPTY],
        [3, EMPTY, EMPTY],
        [OTHER, 2, OTHER],
    ]
    matrix, categorical = encoder.for_trees(inputs)
    assert (matrix.tolist(), categorical) == (
        [[1, 0, 1, 1], [2, 1, 0, 0], [3, 0, 0, 0], [1, 1, 1, 0]],
        [0],
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"transform": "sqrt", "normalise": False}, [-2, 3]),
        ({"transform": "log", "normalise": False}, [-np.log(5), np.log(10)]),
        ({"transform": "none"}, np.array([-8, 5]) / np.sqrt(5)),
    ],
)
def test_numbers(options, expected):
    numerics = {"n": Numeric(column="n", buckets=2, **options)}
    encoder = fit_encoder(
        pa.table({"n": np.float32([1, 3, 5, 7]), "user": list("abcd")}), numerics, 9
    )
    inputs = encoder.encode(pa.table({"n": np.float32([-4, 9, np.nan]), "user": list("abc")}))
    np.testing.assert_allclose(inputs.dense[:, 0], [*expected, np.nan], rtol=1e-6)
    assert inputs.ids[:, 0].tolist() == [2, 3, OTHER]


def test_similarity_to_the_history_survives_rotation():
    vectors = np.float32([[1, 0], [0, 1], [0.6, 0.8], [0, 0]])
    history, user, item = np.array([[0, 1], [-1, -1]]), np.array([0, 0, 1]), np.array([2, -1, 2])
    for rotated in (vectors, vectors @ np.float32([[0.8, -0.6], [0.6, 0.8]])):
        found = similarities(rotated, history, user, item)
        # The mean of (1, 0) and (0, 1) points along (0.5, 0.5).
        assert [found[k][0] for k in ("mean", "last", "best")] == pytest.approx(
            [1.4 / 2**0.5, 0.6, 0.8]
        )
        assert all(np.isnan(values[1:]).all() for values in found.values())


def test_the_parts_of_a_day_share_its_histories():
    histories = pa.table({"user": ["a", "b"], "history:item": [["x"] * 50_000, ["y"]]})
    before = pa.total_allocated_bytes()
    parts = [with_histories(pa.table({"user": ["b"]}), histories) for _ in range(20)]
    assert pa.total_allocated_bytes() - before < histories.nbytes
    assert parts[-1]["history:item"].to_pylist() == [["y"]]


@pytest.mark.parametrize("size", [0, 5, 50_000])
@pytest.mark.parametrize("coded", [False, True])
def test_places_are_the_same_in_a_small_index_and_a_large_one(size, coded):
    known = [*(f"é{n}" for n in range(size)), ""]
    asked = [f"é{n}" for n in np.random.default_rng(0).integers(2 * size + 1, size=60)] + [None]
    column = pa.array(asked).dictionary_encode("encode") if coded else pa.array(asked)
    expected = [known.index(v or "") if (v or "") in known else -1 for v in asked]
    assert places(Index(pa.array(known)), column).tolist() == expected
