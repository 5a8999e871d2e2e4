"""Team-draft interleaving (Radlinski et al., 2008)."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from recmill.experiments.assignment import bucket
from recmill.experiments.estimates import Estimate, quantile

Item = TypeVar("Item", bound=Hashable)


def team_draft(
    a: Iterable[Item], b: Iterable[Item], key: str, k: int | None = None
) -> list[tuple[Item, int | None]]:
    """One list of (item, team), where team 0 drew from `a` and 1 from `b`.

    In each round a fair coin says who leads, and each team takes its best item that is left. The
    coins are hashes of `key`, such as a request's id. If a team has nothing left in a round, the
    items from that round on have the team None: the longer list must not win for its length.
    """
    lists, taken = [iter(a), iter(b)], dict[Item, int | None]()
    fair, rounds = True, 0
    while k is None or len(taken) < k:
        leader, picks = bucket(f"draft:{rounds}", key) % 2, []
        for team in (leader, 1 - leader):
            for item in lists[team]:
                if item not in taken:
                    taken[item] = team
                    picks.append(item)
                    break
        if not picks:
            break
        if not (fair := fair and len(picks) == 2):
            taken.update(dict.fromkeys(picks))
        rounds += 1
    return list(taken.items())[:k]


def credit(
    drafted: Sequence[tuple[Item, int | None]], clicked: Collection[Item]
) -> tuple[int, int]:
    """Each team's clicks."""
    teams = [team for item, team in drafted if item in clicked]
    return teams.count(0), teams.count(1)


def preference(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Estimate:
    """From each user's clicks on the two teams: of those who lean either way, the share for `b`.

    0.5 is no preference. A user has one vote, however active. The interval is Wilson's.
    """
    lean = np.sign(np.asarray(b, float) - np.asarray(a, float))
    if not (voters := np.count_nonzero(lean)):
        return Estimate(math.nan, 0.0, 1.0)
    share, pull = float((lean > 0).sum() / voters), quantile(confidence) ** 2 / int(voters)
    middle, half = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    return Estimate(share, (middle - half) / (1 + pull), (middle + half) / (1 + pull))
