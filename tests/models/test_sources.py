import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from models.sources import sampled

OFFER = [f"i{n}" for n in range(10)]


def rows_for(pairs, negatives=2):
    users, items = zip(*pairs, strict=True)
    events = pa.table(
        {
            "user": users,
            "item": items,
            "time": range(len(pairs)),
            "label": np.ones(len(pairs), np.int8),
        }
    )
    return sampled(events, pa.array(OFFER), negatives, np.random.default_rng(0))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([*OFFER, "new"])), min_size=1))
def test_negatives_are_distinct_on_offer_and_not_taken(pairs):
    table, notes = rows_for(pairs)
    drawn = [(row["user"], row["item"]) for row in table.to_pylist() if not row["label"]]
    assert len(set(drawn)) == len(drawn) == 2 * len(pairs) - notes["negatives_short"]
    assert not set(drawn) & set(pairs)
    assert {item for _, item in drawn} <= set(OFFER)
    assert table.equals(rows_for(pairs).table)


def test_a_user_who_took_everything_ends_with_a_shortfall():
    table, notes = rows_for([("u", item) for item in OFFER])
    assert (len(table), notes) == (10, {"negatives_short": 20})


def test_a_new_item_is_tested_but_not_learned_from():
    table, _ = rows_for([("u", "new"), ("u", "i1")], negatives=1)
    assert table["learn"].to_pylist() == [False, True, False, True]
