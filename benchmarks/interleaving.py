"""The simulated users that it takes to tell two rankers apart, with 80% power at the 5% level.

A ranker sees each candidate's true log-odds through noise. Users make 3 visits on average, each of
12 items out of 40, with fewer clicks further down. The A/B test compares click rates.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from benchmarks.common import Results
from recmill.experiments import Outcome, preference, team_draft, users_needed
from recmill.simulator import simulate

SHOWN, CANDIDATES = 12, 40


def served(noises: tuple[float, float], users: int, seed: int) -> dict[str, NDArray]:
    """For each user who came: visits, clicks with each ranker, and clicks on each team."""
    world, rng = simulate(1000, 1, seed=seed, size=(users, 500)).world, np.random.default_rng(seed)
    user, _, _ = world.visits(3 * users, 0, rng)
    item = rng.permuted(np.tile(np.arange(500, dtype=np.int16), (user.size, 1)), axis=1)[
        :, :CANDIDATES
    ]
    truth = logit(world.chance(user, item, 0))
    orders = (np.argsort(-truth - rng.normal(0, noise, truth.shape), 1) for noise in noises)
    a, b = (np.take_along_axis(item, order, 1) for order in orders)
    drafts = (
        team_draft(*pair, str(n), SHOWN)
        for n, pair in enumerate(zip(a.tolist(), b.tolist(), strict=True))
    )
    mixed, team = np.array(list(drafts)).transpose(2, 0, 1)

    def clicks(shown: NDArray) -> NDArray:
        chance = world.chance(user, shown[:, :SHOWN], 0, 0, np.arange(SHOWN))
        return rng.random(chance.shape) < chance

    both = clicks(mixed)
    columns = {"shown": np.ones(team.shape), "a": clicks(a), "b": clicks(b)}
    columns |= {"team a": both & (team == 0), "team b": both & (team == 1)}
    came = np.unique(user, return_inverse=True)[1]
    return {name: np.bincount(came, own.sum(1)) for name, own in columns.items()}


def run() -> Results:
    rows, z = [], sum(map(NormalDist().inv_cdf, (0.975, 0.8)))
    for noises in ((1.0, 1.0), (1.0, 0.8), (1.0, 0.6)):
        found = served(noises, 50_000, 0)
        lift, share = (
            found["b"].sum() / found["a"].sum() - 1,
            preference(found["team a"], found["team b"]),
        )
        row: dict[str, object] = {
            "noise": str(noises),
            "lift": f"{lift:+.1%}",
            "preference": "{:.3f} ({:.3f} to {:.3f})".format(*share),
        }
        if noises[0] != noises[1]:
            split = 2 * users_needed(Outcome(found["a"], found["shown"]), lift)
            mixed = (z / (2 * share.value - 1)) ** 2 / (found["team a"] != found["team b"]).mean()
            row |= {
                "A/B users": round(split),
                "interleaving users": round(mixed),
                "times fewer": round(split / mixed, 1),
            }
        rows.append(row)
    return rows
