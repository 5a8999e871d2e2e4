import pytest

from recmill import metrics
from recmill.simulator import simulate


def test_clicks_follow_the_stated_probabilities(shop):
    events = shop.events
    assert len(events) == pytest.approx(30_000, rel=0.01)
    assert metrics.calibration(events["clicked"], events["probability"]) == pytest.approx(
        1, abs=0.03
    )
    assert events.groupby("position")["clicked"].mean().is_monotonic_decreasing
    first_seen = events.groupby("item_id", observed=True)["time"].min()
    assert (first_seen.dt.day > 5).mean() > 0.05
    assert events["time"].dt.date.max() == shop.last_day


def test_it_is_seeded():
    assert simulate(2000).events.equals(simulate(2000).events)
    assert not simulate(2000).events.equals(simulate(2000, seed=1).events)
