"""A/B tests on simulated heavy-tailed users, and an A/A split of KuaiRand.

A user's activity is log-normal with a deviation of 1.5, their click rate is their own, and a
click's watch time is log-normal too. A test has 4,000 users, 7 days before it and 14 days.
"""

from collections import defaultdict
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import Results, example
from recmill.experiments import Effect, Outcome, compare, level

USERS, BEFORE, DAYS, TESTS, LIFT = 4000, 7, 14, 1000, 0.1


def trial(
    seed: int, lift: float = 0, users: int = USERS, looks: int = DAYS
) -> dict[str, list[Effect]]:
    """For each metric, the effect as it is read on each of the last `looks` days."""
    rng = np.random.default_rng(seed)
    arm, activity = rng.integers(2, size=users), rng.lognormal(0, 1.5, users)
    shown = rng.poisson(activity, (BEFORE + DAYS, users))
    treated = (np.arange(BEFORE + DAYS) >= BEFORE)[:, None] * arm
    clicks = rng.binomial(shown, 0.8 * rng.beta(2, 8, users) * (1 + lift * treated))
    watched = clicks * rng.lognormal(0, 1, clicks.shape)

    def effects(y: NDArray, x: NDArray) -> list[Effect]:
        before, found = Outcome(y[:BEFORE].sum(0), x[:BEFORE].sum(0)), []
        for end in range(BEFORE + DAYS - looks + 1, BEFORE + DAYS + 1):
            outcome = Outcome(y[BEFORE:end].sum(0), x[BEFORE:end].sum(0))
            found.append(compare(arm, outcome, [0, 1], before)[1])
        return found

    return {
        "click rate": effects(clicks, shown),
        "watch time": effects(watched, np.ones(shown.shape)),
    }


def rates(tests: int, users: int = USERS) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for seed in range(tests):
        for metric, looks in trial(seed, 0, users).items():
            found[metric]["A/A rejected, read once"].append(looks[-1].p_value < 0.05)
            daily = (e.p_value < 1 - level(0.95, 1, n, DAYS) for n, e in enumerate(looks, 1))
            found[metric]["read daily"].append(any(daily))
            found[metric]["read daily, uncorrected"].append(any(e.p_value < 0.05 for e in looks))
            found[metric]["CUPED saves"].append(looks[-1].reduction)
        for metric, [last] in trial(tests + seed, LIFT, users, 1).items():
            found[metric]["lift covered"].append(last.lift().low <= LIFT <= last.lift().high)
    return {m: {name: float(np.mean(v)) for name, v in own.items()} for m, own in found.items()}


def kuairand(folder: Path, splits: int) -> Results:
    from jobs import experiments
    from jobs.project import Project
    from recmill.config import load

    metrics = [
        "click",
        {"name": "follow", "rate": "is_follow"},
        {"name": "watch", "sum": "play_time_ms"},
    ]
    metrics += ["retention", "daily_active", "monthly_active"]
    shared = {"start": "2022-05-02", "end": "2022-05-08", "arms": ["a", "b"], "metrics": metrics}
    tests = [{"name": f"aa{n}", "layer": f"aa{n}", **shared} for n in range(splits)]
    project = Project(load(example("kuairand", folder, experiments=tests)))
    results = experiments.results(project, date(2022, 5, 8))
    values = [p for r in results for name, p in r.metrics.items() if name.endswith("_b_p")]
    return [
        {
            "metric": f"KuaiRand: {len(metrics)} metrics, {splits} splits",
            "A/A rejected, read once": round(float(np.mean(np.less(values, 0.05))), 3),
            "launched": sum(result.tone == "good" for result in results),
            "distrusted": sum("trust" in result.decision for result in results),
            "first split": results[0].decision,
        }
    ]


def run() -> Results:
    found = [
        {"metric": m} | {k: round(v, 3) for k, v in own.items()} for m, own in rates(TESTS).items()
    ]
    with TemporaryDirectory() as scratch:
        return [*found, *kuairand(Path(scratch), 30)]
