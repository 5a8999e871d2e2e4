"""Step `ready`: whether a day's data is complete."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from jobs.project import Project
from recmill.days import shift, start_of
from recmill.errors import NoFiles, NotReady


def run(project: Project, day: date) -> None:
    config, schedule = project.config, project.config.schedule
    if schedule.marker:
        if not (marker := Path(day.strftime(str(schedule.marker)))).exists():
            raise NotReady(f"the marker {marker} does not exist")
    elif schedule.ready == "event":
        from jobs.ingest import parts

        try:
            days = parts(project)
        except NoFiles as reason:
            raise NotReady(reason) from None
        # An event dated in the future has a wrong clock, and would make every day ready.
        now = datetime.now(UTC)
        if not any(day < other and start_of(other, config.timezone) <= now for other in days):
            raise NotReady("the log has no event of a later day")
    else:
        due = start_of(shift(day, 1), config.timezone) + timedelta(minutes=schedule.grace_minutes)
        if datetime.now(UTC) < due:
            raise NotReady(f"its grace delay ends at {due:%Y-%m-%d %H:%M} UTC")
