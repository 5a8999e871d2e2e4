from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from models.recall.evaluation import contributions, measures
from models.recall.merge import Candidates, Rules


def test_votes_order_the_merge_and_name_the_channel():
    proposed = [np.int32([[5, 6, 7], [-1, -1, -1]]), np.int32([[7, -1], [2, 3]])]
    found = Candidates.merged(proposed, [3, 2], 8)
    assert found.padded(4).tolist() == [[5, 7, 6, -1], [2, 3, -1, -1]]
    assert found.score[:3] == pytest.approx(np.log([4, 4 / 3 * 3, 2]))
    assert found.channel.tolist() == [0, 1, 0, 1, 1]
    assert found.rank_columns[:, :3].tolist() == [[1, 2, 3], [1, 3, 2], [0, 1, 0]]


@given(st.integers(0, 1000), st.integers(1, 25), st.integers(1, 4))
def test_a_list_obeys_the_rules_and_is_short_only_when_the_catalogue_is(seed, k, cap):
    rng, items = np.random.default_rng(seed), 30
    seen, allowed, group = (
        rng.random((6, items)) < 0.3,
        rng.random(items) < 0.7,
        rng.integers(4, size=items),
    )
    order = rng.random((6, items)).argsort(1)[:, :8].astype(np.int32)
    proposed = np.where(np.take_along_axis(seen, order, 1), -1, order)
    rules = Rules(allowed, group, cap, rng.permutation(items))
    admitted = rules.admitted(Candidates.merged([proposed], [8], items), csr_array(seen), k)
    admitted.score[:] = rng.random(admitted.score.size)
    best = rules.best(admitted, k)
    for user in range(6):
        listed, free = best.item[best.owner == user], allowed & ~seen[user]
        room = sum(min(n, cap) if g else n for g, n in Counter(group[free]).items())
        assert len(set(listed)) == len(listed) == min(k, room)
        assert free[listed].all()
        assert all(n <= cap for g, n in Counter(group[listed]).items() if g)
        assert (np.diff(best.score[best.owner == user]) <= 0).all()


def test_measures_count_what_was_not_listed_as_missed():
    wanted = csr_array(np.array([[1, 1, 0, 0, 0], [0, 0, 0, 1, 1]]))  # Item 4 is a new one.
    a, b = np.array([[0, 1], [0, -1]]), np.array([[0, 2], [2, 3]])
    found = measures(a, wanted, 2, 4)
    assert (found["recall"], found["ndcg"], found["map"], found["coverage"]) == (0.5,) * 4
    assert found["gini"] == pytest.approx(7 / 9)
    assert contributions({"a": a, "b": b}, wanted) == {"a": 0.25, "b": 0.25}
