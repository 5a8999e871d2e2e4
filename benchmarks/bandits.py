"""Regret on the simulator, and off-policy estimates beside the truth and beside obp.

Each round a shopper is shown one of 20 items. LinUCB knows the shopper's tastes, and its regret is
against the best item for each shopper; the others' is against the best item for all. Regret grows
as rounds to the `power`, over the last three quarters. The plot is build/regret.png.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.common import ROOT, Results, data, peer
from recmill.bandits import POLICIES, Logged, Policy, State, evaluate
from recmill.bandits.policies import draw
from recmill.simulator import simulate

ARMS, USERS, BATCH = 20, 2000, 100
ESTIMATORS = ["replay", "ips", "snips", "doubly_robust"]


@dataclass
class Shoppers:
    chance: NDArray  # (users, arms)
    context: NDArray

    @classmethod
    def of(cls, seed: int) -> "Shoppers":
        world = simulate(1000, 1, seed=seed, size=(USERS, 48)).world
        chance = world.chance(np.arange(USERS), np.tile(np.arange(ARMS), (USERS, 1)), 0)
        return cls(chance, np.column_stack([np.ones(USERS), world.taste]))


def regret(policy: Policy, personal: bool, rounds: int, seed: int) -> NDArray:
    """Summed, after each batch of rounds."""
    shoppers, rng, lost = Shoppers.of(seed), np.random.default_rng(seed), []
    x = shoppers.context[:, : None if personal else 1]
    worth = shoppers.chance if personal else np.tile(shoppers.chance.mean(0), (USERS, 1))
    state, offered = State.empty(ARMS, x.shape[1]), np.tile(np.arange(ARMS), (BATCH, 1))
    for _ in range(rounds // BATCH):
        user = rng.integers(USERS, size=BATCH)
        arm = draw(policy.chances(state, offered, rng, x[user]), rng)
        state = state.updated(arm, rng.random(BATCH) < shoppers.chance[user, arm], x[user])
        lost.append((worth[user].max(1) - worth[user, arm]).sum())
    return np.cumsum(lost)


def power(curve: NDArray) -> float:
    return float(np.log(curve[-1] / curve[curve.size // 4 - 1]) / np.log(4))


def covered(logs: int, rounds: int = 5000) -> Results:
    """One policy logs, and another is estimated with a model that knows only the items' means."""
    shoppers, found = Shoppers.of(0), []
    logging = 0.5 / ARMS + 0.5 * shoppers.chance / shoppers.chance.sum(1, keepdims=True)
    target = 0.2 / ARMS + 0.8 * (shoppers.chance == shoppers.chance.max(1, keepdims=True))
    truth, model = (target * shoppers.chance).sum(1).mean(), shoppers.chance.mean(0)
    for seed in range(logs):
        rng = np.random.default_rng(seed)
        user = rng.integers(USERS, size=rounds)
        own = user, (arm := draw(logging[user], rng))
        reward = rng.random(rounds) < shoppers.chance[own]
        value = evaluate(
            Logged(reward, logging[own], target[own], model[arm], target[user] @ model)
        )
        found.append([getattr(value, name) for name in ESTIMATORS])
    return [
        {
            "estimator": name,
            "truth": round(truth, 4),
            "mean": round(value.mean(), 4),
            "covered": ((low <= truth) & (truth <= high)).mean(),
        }
        for name, (value, low, high) in zip(ESTIMATORS, np.transpose(found, (1, 2, 0)), strict=True)
    ]


def open_bandit(name: str) -> tuple[dict[str, NDArray], dict[str, float]]:
    """Rounds as obp takes them, and our estimates. Policy and model are the other log's."""
    files = {n: pd.read_csv(data("open-bandit") / f"{n}.csv.gz") for n in ("random", "bts")}
    log, [other] = files.pop(name), files.values()
    clicks = (
        pd.crosstab(other["item_id"], other["position"], other["click"], aggfunc="sum")
        .fillna(0)
        .to_numpy()
    )
    model = (clicks + 0.5) / (pd.crosstab(other["item_id"], other["position"]).to_numpy() + 100)
    # obp's replay is right only for a uniform log and a policy that never wavers.
    policy = np.eye(len(model))[:, clicks.argmax(0)] if name == "random" else model / model.sum(0)
    own = action, position = log["item_id"].to_numpy(), log["position"].to_numpy() - 1
    reward, propensity = log["click"].to_numpy(), log["propensity_score"].to_numpy()
    value = evaluate(
        Logged(reward, propensity, policy[own], model[own], (policy * model).sum(0)[position])
    )
    rounds = {
        "reward": reward,
        "action": action,
        "position": position,
        "pscore": propensity,
        "policy": policy,
        "model": model,
    }
    return rounds, {key: getattr(value, key).value for key in ESTIMATORS[name != "random" :]}


def _plot(curves: dict[str, NDArray]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, curve in curves.items():
        axes = right if "each" in name else left
        axes.plot(np.arange(1, curve.size + 1) * BATCH / 1000, curve, label=name.partition(",")[0])
    for axes, title in (
        (left, "Against the best item"),
        (right, "Against each shopper's best item"),
    ):
        axes.set(title=title, xlabel="Thousands of rounds", ylabel="Clicks lost")
        axes.legend(frameon=False)
    (ROOT / "build").mkdir(exist_ok=True)
    figure.savefig(ROOT / "build" / "regret.png", dpi=100)


def run() -> Results:
    entries = {name: (policy(), False) for name, policy in POLICIES.items() if name != "linucb"}
    entries |= {
        "thompson, each shopper": (POLICIES["thompson"](), True),
        "linucb, each shopper": (POLICIES["linucb"](), True),
    }
    curves = {
        n: np.mean([regret(*own, 100_000, seed) for seed in range(3)], 0)
        for n, own in entries.items()
    }
    _plot(curves)
    rows: Results = [
        {"policy": n, "regret": round(c[-1]), "power": round(power(c), 2)}
        for n, c in curves.items()
    ]
    rows += covered(400)
    for name in ("random", "bts"):
        rounds, ours = open_bandit(name)
        with TemporaryDirectory() as scratch:
            np.savez(file := Path(scratch) / "rounds.npz", allow_pickle=False, **rounds)
            theirs = peer("obp_estimates", file)
        rows += [
            {
                "estimator": f"{key} on {name}",
                "mean": round(ours[key], 10),
                "obp": round(theirs[key], 10),
            }
            for key in ours
        ]
    return rows
