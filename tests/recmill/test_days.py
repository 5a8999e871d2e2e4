from datetime import UTC, date, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from recmill.days import day_of_run, last_sunday, shift, start_of

dates = st.dates(date(2020, 1, 1), date(2030, 1, 1))
zones = st.sampled_from(["UTC", "Asia/Shanghai", "America/New_York", "America/Santiago"])
MUCH_LATER = datetime(2040, 1, 1, tzinfo=UTC)


@given(dates)
def test_last_sunday(day):
    assert last_sunday(day).strftime("%a") == "Sun"
    assert 0 <= (day - last_sunday(day)).days < 7


def test_a_day_of_daylight_saving_has_23_hours():
    start, end = (start_of(date(2024, 3, day), "America/New_York") for day in (10, 11))
    assert end - start == timedelta(hours=23)


@given(dates, zones)
def test_schedule_backfill_and_manual_runs_agree_on_the_day(day, zone):
    start, end = start_of(day, zone), start_of(shift(day, 1), zone)
    noon_after = end + timedelta(hours=12)
    runs = [(start, end), (start, MUCH_LATER), (None, noon_after), (noon_after, noon_after)]
    assert {day_of_run(*run, zone, weekly=False) for run in runs} == {day}


@given(dates, zones)
def test_and_on_the_week(day, zone):
    sunday = last_sunday(day)
    monday, end = start_of(shift(sunday, -6), zone), start_of(shift(sunday, 1), zone)
    runs = [(monday, end), (start_of(sunday, zone), MUCH_LATER), (None, end), (end, end)]
    assert {day_of_run(*run, zone, weekly=True) for run in runs} == {sunday}
