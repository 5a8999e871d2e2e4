"""Calendar arithmetic. A day is half-open in the project's zone; a week ends on Sunday."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

DAY = 86_400e6
"""In microseconds, as the times of events are."""


def shift(day: date, days: int) -> date:
    return day + timedelta(days=days)


def span(first: date, last: date) -> list[date]:
    """Every day from `first` to `last`, both included."""
    return [shift(first, n) for n in range((last - first).days + 1)]


def window(last: date, length: int) -> list[date]:
    """The `length` days that end with `last`."""
    return span(shift(last, 1 - length), last)


def start_of(day: date, zone: str) -> datetime:
    return datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC)


def start_micros(day: date, zone: str) -> int:
    """The start of the day as events hold times: in microseconds since the epoch."""
    return int(start_of(day, zone).timestamp()) * 1_000_000


def last_sunday(day: date) -> date:
    """The end of the newest week that is complete once `day` has ended."""
    return shift(day, -(day.isoweekday() % 7))


def day_of_run(logical_date: datetime | None, run_after: datetime, zone: str, weekly: bool) -> date:
    """The day that an Airflow run works on; for a weekly run, the Sunday that ends its week.

    It is the day or week that holds the logical date, whatever started the run: Airflow's data
    interval differs between scheduled and manual runs. A run with no logical date, or with one
    in a period that has not ended, takes the newest period that has.
    """
    newest = shift(run_after.astimezone(ZoneInfo(zone)).date(), -1)
    day = logical_date.astimezone(ZoneInfo(zone)).date() if logical_date else newest
    if weekly:
        return min(last_sunday(shift(day, 6)), last_sunday(newest))
    return min(day, newest)
