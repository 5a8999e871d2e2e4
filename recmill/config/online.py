"""The config's experiments and bandit."""

from datetime import date
from itertools import combinations, product
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from recmill.config.kinds import Name, Text, refuse_repeats
from recmill.options import Options, suggest

BUCKETS = 10_000
MAX_DAYS = 366
BUILT_IN = ["click", "positives", "events", "retention", "daily_active", "monthly_active"]
Ranges = list[tuple[float, float]]
Policy = Literal["epsilon_greedy", "thompson", "ucb", "linucb"]


def buckets(percent: Ranges) -> list[range]:
    return [range(*(round(end * BUCKETS / 100) for end in pair)) for pair in percent]


def share(percent: Ranges) -> float:
    return sum(map(len, buckets(percent))) / BUCKETS


def _meet(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop


def _overlap(a: Ranges, b: Ranges) -> bool:
    return any(_meet(*pair) for pair in product(buckets(a), buckets(b)))


def _as_ranges(given: Any) -> Any:
    if not isinstance(given, list | tuple) or not given:
        raise ValueError("write a range, such as [0, 10] for a tenth of the users")
    return given if isinstance(given[0], list | tuple) else [given]


def _sound(percent: Ranges) -> Ranges:
    if not all(0 <= own.start < own.stop <= BUCKETS for own in buckets(percent)):
        raise ValueError("a range rises, by 0.01 at least, and lies within [0, 100]")
    if any(_meet(*pair) for pair in combinations(buckets(percent), 2)):
        raise ValueError("its ranges overlap")
    return percent


Percent = Annotated[Ranges, BeforeValidator(_as_ranges), AfterValidator(_sound)]


class Named(Options):
    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class Arm(Named):
    """An arm: its name alone, or a mapping with these keys."""

    name: Name
    """In an interleaving, the team's name in the log."""
    version: PositiveInt | None = None
    """The version of `<name>-ranker` that ranks its lists. Without one, they are the champion's."""
    percent: Percent | None = None
    """Its range of the experiment's users, such as `[0, 10]`, or a list of ranges. Give it for all
    arms, or for none to split evenly. Widening a range moves nobody out."""


class Metric(Named):
    """A metric: a mapping with these keys, or one of the names `click`, `positives`, `events`,
    `retention`, `daily_active` and `monthly_active`."""

    name: Name
    """What to call it in outputs."""
    rate: Text | None = None
    """A 0/1 column or a condition: the share of events that meet it."""
    per: Text | None = None
    """With `rate`: a condition whose events are the denominator, in place of all."""
    sum: Text | None = None
    """A numeric column, summed for each user."""
    day: PositiveInt | None = None
    """Retention: the share of users who are back so many days after their first in the test."""
    better: Literal["higher", "lower"] = "higher"
    """Which way is a gain."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [self.rate, self.sum, self.day]
        if sum(map(bool, kinds)) > 1 or (self.per and not self.rate):
            raise ValueError("give one of `rate` (perhaps with `per`), `sum` and `day`")
        if not any(kinds) and self.name not in BUILT_IN:
            raise ValueError(
                f"{self.name!r} needs `rate`, `sum` or `day`; or {suggest(self.name, BUILT_IN)}"
            )
        return self


class Experiment(Options):
    """An A/B test or an interleaving."""

    name: Name
    """It is part of the hash, so a new name draws new arms."""
    layer: Name = "main"
    """A user is in at most one experiment of a layer at a time. Layers are independent."""
    percent: Percent = [(0, 100)]
    """Its range of the layer's users, or a list of ranges."""
    start: date
    """The first day of traffic."""
    end: date
    """The last. Fix it beforehand: the intervals allow for a look on each day up to it."""
    arms: list[Arm] = Field(min_length=2)
    """The first is the control."""
    interleave: Text | None = None
    """The log's column that names each shown item's team. With it, all users get both arms."""
    metrics: list[Metric] = []
    """The first decides, and the others must not get worse. By default `click`, `positives`,
    `retention` and `daily_active`; without `click` in a log of positives only."""
    confidence: float = Field(0.95, gt=0.5, lt=1)
    """The level of the intervals, over all arms together."""
    before_days: NonNegativeInt = 14
    """The days before `start` that CUPED and the balance check draw on; 0 turns CUPED off."""

    @property
    def ranges(self) -> dict[str, Ranges]:
        step = 100 / len(self.arms)
        return {a.name: a.percent or [(n * step, (n + 1) * step)] for n, a in enumerate(self.arms)}

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1

    def runs_on(self, day: date) -> bool:
        return self.start <= day <= self.end

    @model_validator(mode="after")
    def _sound(self) -> Self:
        refuse_repeats([arm.name for arm in self.arms], "give each arm its own name")
        refuse_repeats([metric.name for metric in self.metrics], "give each its own name")
        if not 0 < self.days <= MAX_DAYS:
            raise ValueError(f"`end` must not precede `start`, nor be over {MAX_DAYS} days on")
        ranged = [arm for arm in self.arms if arm.percent]
        if self.interleave and (len(self.arms) != 2 or ranged or self.metrics):
            raise ValueError("an interleaving has two arms with no `percent`, and no `metrics`")
        if 0 < len(ranged) < len(self.arms):
            raise ValueError("give `percent` for all arms, or for none")
        for (a, one), (b, other) in combinations(self.ranges.items(), 2):
            if _overlap(one, other):
                raise ValueError(f"the `percent` of the arms {a} and {b} overlap")
        return self


def refuse_overlaps(experiments: list[Experiment]) -> None:
    for a, b in combinations(experiments, 2):
        together = a.layer == b.layer and a.start <= b.end and b.start <= a.end
        if together and _overlap(a.percent, b.percent):
            raise ValueError(
                f"experiments: {a.name} and {b.name} would share users in the layer {a.layer}."
                " Give them other days, `percent` ranges that do not overlap, or two layers"
            )


class Bandit(Options):
    """A bandit whose arms are the items."""

    policy: Policy = "thompson"
    """How it chooses."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """The chance of a choice at random. With any policy, it keeps propensities away from 0."""
    alpha: NonNegativeFloat = 1
    """For `ucb` and `linucb`: the weight of uncertainty."""
    days: PositiveInt = 28
    """The state counts the log of so many days."""
    slot: PositiveInt | None = None
    """The rank in each user's list that explores. Unset, the lists are left alone."""
    pool: int = Field(3, ge=1, le=20)
    """For each user the policy chooses among so many items of each kind."""
    new_days: PositiveInt = 7
    """An item is new until so many days after its first event."""
    interest: Text | None = None
    """The column of `items.categorical` that stands for interests; by default the first."""
