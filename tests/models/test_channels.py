"""One contract for every recall channel, on a checkerboard: users like items of their parity."""

from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from embeddings.snapshot import Snapshot
from models.recall import CHANNELS, EMBEDDING
from models.recall.ease import weights
from models.recall.log import MAX_HISTORY, Log
from models.recall.mf import descend
from recmill.days import DAY

PATHS = CHANNELS | {"embedding": EMBEDDING}
VARIANTS = [
    *((name, {}) for name in PATHS),
    ("autorec", {"based": "item"}),
    ("neural_cf", {"towers": "gmf"}),
    ("neural_cf", {"towers": "mlp"}),
    ("als", {"index": {"kind": "lsh"}}),
]
every_channel = pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
USERS, ITEMS = 300, 40


def log_of(user, item, days=0.5, label=1, exclude_seen=True, **columns):
    size = len(user)
    table = {
        "user": [f"u{n:04}" for n in user],
        "item": [f"i{n:04}" for n in item],
        "time": (-np.broadcast_to(days, size) * DAY).astype(np.int64),
        "label": np.broadcast_to(label, size),
    }
    return Log.of(pa.table(table | columns), 0, exclude_seen)


def described(log, items):
    ids = [f"i{n:04}" for n in range(items)]
    table = pa.table({"id": ids, "item:parity": [str(n % 2) for n in range(items)]})
    vectors = np.eye(2, dtype=np.float32)[np.arange(items) % 2]
    vectors += np.random.default_rng(0).normal(0, 0.1, vectors.shape)
    return replace(log.with_tables(table, None), snapshot=Snapshot(pa.array(ids), vectors))


def fitted(name, log, items=ITEMS + 2, **options):
    channel = resolve_name(PATHS[name])(**options)
    return channel.fit(described(log, items) if channel.uses_tables else log, 0, 1)


rng = np.random.default_rng(0)
USER, ITEM = np.nonzero(rng.random((USERS, ITEMS)) < 0.5)
SAME, AGES = USER % 2 == ITEM % 2, rng.uniform(0, 20, USER.size)
BOARD = log_of(USER[SAME], ITEM[SAME], AGES[SAME])
EVERYONE = np.arange(USERS)


@every_channel
def test_contract(name, options):
    recall = fitted(name, BOARD, **options)
    lists = recall.for_users(EVERYONE, 45)
    assert lists.shape == (USERS, 45)
    for user, items in enumerate(lists):
        listed = items[items >= 0]
        assert list(items[: listed.size]) == list(dict.fromkeys(listed))
        assert not BOARD.excluded[[user]][:, listed[listed < ITEMS]].nnz
    if name not in ("popular", "fresh"):
        assert (lists[:, :3] % 2 == EVERYONE[:, None] % 2).mean() > 0.95 and lists[:, :3].min() >= 0
    if recall.for_items:
        items = np.arange(ITEMS)[:, None]
        similar = recall.for_items(items[:, 0], 5)
        assert (similar != items).all() and (similar % 2 == items % 2).mean() > 0.95
    assert np.array_equal(fitted(name, BOARD, **options).for_users(EVERYONE, 45), lists)
    assert recall.for_users(EVERYONE[:0], 5).shape == (0, 5)


@every_channel
@pytest.mark.parametrize("label", [[1], [1, 0]], ids=["one event", "a user with no positive"])
def test_the_thinnest_logs(name, options, label):
    log = log_of(range(len(label)), range(len(label)), label=label)
    lists = fitted(name, log, len(label), **options).for_users(np.arange(len(label)), 3)
    assert (lists != np.arange(len(label))[:, None]).all()


@pytest.mark.parametrize("name", ["fresh", "tag", "youtube_dnn", "embedding"])
def test_an_item_with_no_event_is_reached(name):
    lists = fitted(name, BOARD).for_users(EVERYONE, 9)
    for new in (ITEMS, ITEMS + 1):
        offered = (lists == new).any(1)
        assert offered[new % 2 :: 2].mean() > 0.2
        assert name == "fresh" or offered[1 - new % 2 :: 2].mean() < 0.1


@pytest.mark.parametrize("name", ["ease", "autorec", "neural_cf"])
def test_a_channel_that_limits_itself_says_so(name):
    recall = fitted(name, BOARD, max_items=10)
    assert recall.facts["items_left_out"] == 30
    assert len(set(recall.for_users(EVERYONE, 20).ravel()) - {-1}) == 10


@pytest.mark.parametrize("name", ["item_cf", "user_cf", "ease", "als"])
def test_decay_follows_a_change_of_taste(name):
    # User 0 liked four odd items long ago, and likes two even ones now.
    others = SAME & (USER > 0)
    user, item = np.append(USER[others], [0] * 6), np.append(ITEM[others], [1, 3, 5, 7, 0, 2])
    log = log_of(user, item, np.append(AGES[others], [300] * 4 + [1] * 2))
    first = [fitted(name, log, half_life=h).for_users(EVERYONE[:1], 1) % 2 for h in (None, 20)]
    assert np.ravel(first).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "options"), [("mf", {}), ("autorec", {}), ("autorec", {"based": "item"})]
)
def test_ratings_are_predicted_on_their_own_scale(name, options):
    train = np.arange(USER.size) % 10 > 0
    rating = 50.0 + 30 * SAME + 10 * (ITEM % 3 == 0)
    log = log_of(USER[train], ITEM[train], rating=rating[train])
    predicted = fitted(name, log, **options).rating(USER[~train], ITEM[~train])
    assert np.sqrt(np.mean((predicted - rating[~train]) ** 2)) < rating.std() / 3


def test_a_step_of_funk_svd():
    users, items = np.float32([[1, 2, 0.5]]), np.float32([[3, 1, -0.5]])
    descend(*np.zeros((2, 1), np.int32), np.float32([7]), np.float32([0.1]), users, items, 0.5)
    assert users[0] == pytest.approx([1.55, 2.1, 0.675])  # The error is 2.
    assert items[0] == pytest.approx([3.05, 1.35, -0.275])


def test_ease_is_each_items_ridge_regression_on_the_others():
    x = (np.random.default_rng(0).random((50, 6)) < 0.4).astype(np.float32)
    found = weights(csr_array(x), 3)
    for item in range(6):
        rest = np.delete(x, item, 1)
        ridge = np.linalg.solve(rest.T @ rest + 3 * np.eye(5), rest.T @ x[:, item])
        assert found[:, item] == pytest.approx(np.insert(ridge, item, 0), abs=1e-5)


def test_shrinkage_and_the_penalty_in_a_similarity():
    rows = csr_array(np.float32([[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]]))
    model = resolve_name(PATHS["item_cf"])(shrink=1, neighbours=2)
    top = model.similar(rows, csr_array(rows.T), 0.5, 1)
    assert top.scores[0] == pytest.approx([2 / (8**0.5 + 1), 1 / (2**0.5 + 1)])
    assert model.similar(rows, csr_array(rows.T), 1, 1).places[0].tolist() == [2, 1]


def test_popular_counts_users_and_weighs_recent_windows():
    user, item = [0] * 9 + [1, 2, 3, 4, 5], [0] * 9 + [1, 1, 2, 2, 2]
    log = log_of(user, item, [0.5] * 11 + [30] * 3, exclude_seen=False)
    assert fitted("popular", log).for_users(EVERYONE[:1], 3).tolist() == [[1, 0, 2]]
    assert fitted("popular", log, windows=[60]).for_users(EVERYONE[:1], 3).tolist() == [[2, 1, 0]]
    assert fitted("fresh", log, 3).for_users(EVERYONE[:1], 3).tolist() == [[1, 0, -1]]


@pytest.mark.parametrize(("exclude", "barred"), [(True, [0, 1]), ("positives", [1]), (False, [])])
def test_what_counts_as_seen(exclude, barred):
    log = log_of([0, 0, 0], [0, 1, 1], label=[0, 0, 1], exclude_seen=exclude)
    assert sorted(log.excluded.indices) == barred


def test_a_bot_teaches_little_but_is_shown_nothing_again():
    log = log_of([0] * 3000, range(3000), np.arange(3000) / 100)
    assert sorted(log.liked(None).indices) == list(range(MAX_HISTORY))
    assert log.excluded.nnz == 3000
