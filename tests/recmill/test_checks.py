import numpy as np
import pytest

from recmill import checks
from tests.helpers import jan


def alarms(volumes):
    days = {jan(n + 1): int(rows) for n, rows in enumerate(volumes)}
    earlier = {day: {d: rows for d, rows in days.items() if d < day} for day in days}
    return [
        day.day for day, rows in days.items() if checks.volume(day, rows, rows // 10, earlier[day])
    ]


@pytest.mark.parametrize("weekend", [0.3, 0.5, 1, 1.6])
@pytest.mark.parametrize("seed", range(5))
def test_a_weekend_is_no_alarm_and_half_a_weekday_is(weekend, seed):
    volumes = (
        10_000
        * np.random.default_rng(seed).lognormal(0, 0.05, 28)
        * np.tile([1] * 5 + [weekend] * 2, 4)
    )
    assert alarms(volumes) == []
    volumes[[10, 23]] /= 2
    assert alarms(volumes) == [11, 24]


def test_a_lasting_fall_becomes_the_usual():
    assert alarms([10_000] * 14 + [4000] * 14) == [15, 16]


def test_drift():
    rng = np.random.default_rng(0)
    x, same = rng.normal(size=(2, 20_000))
    assert checks.drift(x, same) < 0.01
    assert checks.drift(x, same + 0.5) == pytest.approx(0.25, abs=0.03)  # The shift's square.
    assert checks.drift(x, np.where(same > 0, np.nan, x)) > 1
    before, now = (np.repeat(["a", "b"], counts) for counts in ([5000, 5000], [8000, 2000]))
    assert checks.drift(before, now) == pytest.approx(0.3 * np.log(4), abs=1e-3)


def test_what_gives_the_label_away():
    rng = np.random.default_rng(0)
    y, noise = rng.integers(2, size=4000), rng.normal(size=4000)
    assert "AUC" in checks.gives_away((1000 * (4 * y + noise)).astype(int).astype(str), y)
    assert "picks out" in checks.gives_away(y * (noise > 0), y)
    assert "AUC" in checks.gives_away(np.where(y, noise, np.nan), y)
    for innocent in (1.5 * y + noise, np.arange(4000).astype(str), y * (noise > 2), noise * np.nan):
        assert checks.gives_away(innocent, y) is None
