"""Which days a run trains on and which it tests on."""

from dataclasses import dataclass
from datetime import date

from jobs import ingest
from jobs.project import Project, once
from recmill.config import Gate
from recmill.days import shift, window
from recmill.errors import Skip

MAX_TEST_DAYS = 7


@dataclass(frozen=True)
class Periods:
    """Only days that have events are listed."""

    train: list[date]
    test: list[date]


def days_to_test(week: list[dict[str, int]], history: int, gate: Gate) -> int:
    """How long the test period is, from the totals of those of the last seven days with events.

    `history` is the number of days with events that training could use. It keeps half of them.
    """
    users, positives = (
        sum(day[name] for day in week) / max(len(week), 1) for name in ("users", "positives")
    )
    days = 1
    while days < min(MAX_TEST_DAYS, 1 + history // 2) and (
        days * users < gate.min_users or days * positives < gate.min_positives
    ):
        days += 1
    return days


@once
def periods(project: Project, day: date) -> Periods:
    """Raises Skip if there is nothing to test on or too little to train on."""
    config = project.config
    totals = {
        d: output.meta
        for d, output in ingest.events(
            project, window(day, config.training.days + MAX_TEST_DAYS)
        ).items()
    }

    def classes(days: list[date]) -> int:
        """The size of the smaller class. Negatives that will be sampled are not short."""
        positives, rows = (sum(totals[d][name] for d in days) for name in ("positives", "rows"))
        return int(min(positives, rows - positives) if config.events.labelled else positives)

    if day not in totals:
        raise Skip(f"{day} has no events")
    if not classes([day]):
        raise Skip(
            f"{day} has no {'negative' if totals[day]['positives'] else 'positive'} to test on"
        )
    week = [totals[d] for d in window(shift(day, -1), MAX_TEST_DAYS) if d in totals]
    length = days_to_test(week, len(totals) - 1, config.gate)
    train = [d for d in window(shift(day, -length), config.training.days) if d in totals]
    # Negatives are drawn from the items of earlier days, so the log's first day has none.
    usable = (
        train if config.events.labelled else [d for d in train if d != min(ingest.parts(project))]
    )
    if classes(usable) < config.training.min_positives:
        raise Skip(
            f"too little history: the {len(usable)} days to train on have {classes(usable)} rows"
            f" of the rarer label, and `training.min_positives` is {config.training.min_positives}"
        )
    return Periods(usable, [d for d in window(day, length) if d in totals])
