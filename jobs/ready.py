"""Step `ready`: whether a day's data is complete."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from jobs.project import Project
from recmill.days import shift, start_of
from recmill.errors import NoFiles, NotReady


def _later_event(project: Project, end: datetime) -> None:
    from jobs import ingest

    config, now = project.config, datetime.now(UTC)
    try:
        logs = [ingest.parts(project), *filter(None, [ingest.click_parts(project)])]
    except NoFiles as reason:
        raise NotReady(reason) from None
    for days in logs:
        # An event dated in the future has a wrong clock, and would make every day ready.
        begun = (own for day, own in days.items() if start_of(day, config.timezone) <= now)
        if not any(part.last >= end.timestamp() * 1e6 for own in begun for part in own.values()):
            after = "after the clicks' window" if config.events.clicks else "of a later day"
            raise NotReady(f"the log has no event {after}")


def run(project: Project, day: date) -> None:
    config, schedule, clicks = project.config, project.config.schedule, project.config.events.clicks
    end = start_of(shift(day, 1), config.timezone)
    if clicks and datetime.now(UTC) < (end := end + timedelta(minutes=clicks.window_minutes)):
        raise NotReady(f"its clicks may come until {end:%Y-%m-%d %H:%M} UTC")
    if schedule.marker:
        if not (marker := Path(day.strftime(str(schedule.marker)))).exists():
            raise NotReady(f"the marker {marker} does not exist")
    elif schedule.ready == "event":
        _later_event(project, end)
    elif datetime.now(UTC) < (due := end + timedelta(minutes=schedule.grace_minutes)):
        raise NotReady(f"its grace delay ends at {due:%Y-%m-%d %H:%M} UTC")
