"""Who gets which arm: a hash of the user, the same in Python and in Spark SQL.

One hash places a user in the layer and another among the arms, so the users who got one
experiment's treatment are spread evenly over the next one's arms.
"""

from datetime import date
from hashlib import sha256

from recmill.config.online import BUCKETS, Experiment, Ranges, buckets


def bucket(salt: str, user: str) -> int:
    """The first 15 hex digits of the SHA-256 of `salt:user` in UTF-8, modulo 10,000."""
    return int(sha256(f"{salt}:{user}".encode()).hexdigest()[:15], 16) % BUCKETS


def bucket_sql(salt: str, column: str) -> str:
    """`bucket` of a column, by its name."""
    user = "cast(`" + column.replace("`", "``") + "` as string)"
    literal = salt.replace("\\", "\\\\").replace("'", "\\'")
    digits = f"substring(sha2(concat('{literal}:', {user}), 256), 1, 15)"
    return f"cast(conv({digits}, 16, 10) as bigint) % {BUCKETS}"


def _within(number: int, percent: Ranges) -> bool:
    return any(number in own for own in buckets(percent))


def _within_sql(number: str, percent: Ranges) -> str:
    return " or ".join(f"{number} between {r.start} and {r.stop - 1}" for r in buckets(percent))


def takes_part(experiment: Experiment, user: str, day: date | None = None) -> bool:
    """Whether the user is in its range of the layer. With `day`, it must also run on that day."""
    if day and not experiment.runs_on(day):
        return False
    return _within(bucket(f"layer:{experiment.layer}", user), experiment.percent)


def arm_of(experiment: Experiment, user: str, day: date | None = None) -> str | None:
    """The arm's name, `both` in an interleaving, or None for a user who is left out."""
    if not takes_part(experiment, user, day):
        return None
    if experiment.interleave:
        return "both"
    number = bucket(f"experiment:{experiment.name}", user)
    return next((name for name, own in experiment.ranges.items() if _within(number, own)), None)


def arm_sql(experiment: Experiment, column: str = "user") -> str:
    """`arm_of` as a Spark SQL expression over a column of user ids."""
    inside = _within_sql(bucket_sql(f"layer:{experiment.layer}", column), experiment.percent)
    number = bucket_sql(f"experiment:{experiment.name}", column)
    arms = (f"when {_within_sql(number, own)} then '{n}'" for n, own in experiment.ranges.items())
    arm = "'both'" if experiment.interleave else "case\n  " + "\n  ".join(arms) + "\nend"
    return f"case when {inside} then {arm} end"
