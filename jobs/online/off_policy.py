"""`recmill bandit evaluate`: each policy's value on logged rounds. A file's need no project."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jobs.online.result import Result, interval, logged, number
from jobs.sheets import column_in, numbers_in, table_in
from recmill.bandits import POLICIES, EpsilonGreedy, Logged, Policy, State, context_of, evaluate
from recmill.errors import InputError

UPDATES = 20
"""A file is taken in so many parts, each judged by what the earlier ones taught."""
CELLS = 50_000
"""Rounds times arms that are scored at once."""
FEW = 300
ESTIMATORS = {"replay": "Replay", "ips": "IPS", "snips": "SNIPS", "doubly_robust": "Doubly robust"}


@dataclass(frozen=True)
class Rounds:
    state: State
    """From before these rounds."""
    offered: NDArray  # (rounds, arms), with -1 for none
    contexts: NDArray
    taken: NDArray
    """The logged action's place in `offered`."""
    reward: NDArray
    propensity: NDArray
    user: NDArray


def _judged(rounds: Rounds, policy: Policy, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
    step = max(CELLS // rounds.offered.shape[1], 1)
    for part in (slice(n, n + step) for n in range(0, len(rounds.taken), step)):
        offered = rounds.offered[part]
        chances = policy.chances(rounds.state, offered, rng, rounds.contexts[part])
        predicted, own = rounds.state.means[offered], (np.arange(len(offered)), rounds.taken[part])
        columns = {name: getattr(rounds, name)[part] for name in ("reward", "propensity", "user")}
        model = {"predicted": predicted[own], "expected": (chances * predicted).sum(1)}
        yield pd.DataFrame(columns | model | {"target": chances[own]})


def compared(
    title: str, every: Iterator[Rounds], epsilon: float, alpha: float, own: NDArray | None = None
) -> Result:
    """`own` has another policy's chance of each logged action."""
    policies = {"uniform": EpsilonGreedy(1)} | {n: p(epsilon, alpha) for n, p in POLICIES.items()}
    parts, rng = defaultdict[str, list](list), np.random.default_rng(0)
    for rounds in every:
        for name, policy in policies.items():
            parts[name] += _judged(rounds, policy, rng)
    if not parts["uniform"]:
        raise InputError("No user with a `bandit.slot` in their list came on the day after it.")
    frames = {name: pd.concat(own) for name, own in parts.items()}
    plain = frames["uniform"].assign(predicted=0, expected=0)
    frames = {"logged": plain.assign(target=plain["propensity"])} | frames
    frames |= {} if own is None else {"--target": plain.assign(target=own)}
    rows, metrics, thin = [], dict[str, float](), []
    for name, frame in frames.items():
        value = evaluate(Logged(**frame))
        rows.append(row := {"Policy": name})
        for key, heading in ESTIMATORS.items():
            found = getattr(value, key)
            row[heading] = f"{number(found.value, '.4f')}\n{interval(found, '.4f')}"
            metrics |= logged(f"{name}_{key}", found)
        row["Effective size"] = f"{value.effective_size:,.0f}"
        metrics[f"{name}_effective_size"] = value.effective_size
        thin += [name] * (value.effective_size < FEW)
    note = f"Mean rewards, 95% intervals. {len(plain):,} rounds earned {plain['reward'].sum():,g}."
    best = max(policies, key=lambda name: metrics[f"{name}_doubly_robust"])
    clear = metrics[f"{best}_doubly_robust_low"] > metrics["logged_ips_high"] and best not in thin
    decision = (
        f"{best} would earn more." if clear else "No policy is clearly better than the logged."
    )
    notes = [note] + [f"Too few rounds to trust the figures of {', '.join(thin)}."] * bool(thin)
    return Result(title, "good" if clear else "plain", decision, rows, notes, metrics)


def of_file(
    file: Path, names: dict[str, str | None], context: list[str], epsilon: float, alpha: float
) -> Result:
    """`names` has the columns of action, reward and propensity, and perhaps of three more."""
    frame = table_in(file, list(filter(None, names.values())))
    columns = {key: column_in(file, frame, name, f"--{key}") for key, name in names.items() if name}
    chances = {}
    for key in columns.keys() & {"reward", "propensity", "target"}:
        chances[key] = values = numbers_in(file, columns[key]).to_numpy()
        if (
            bad := ~((values >= 0) & (values <= 1)) | ((values == 0) & (key == "propensity"))
        ).any():
            low = "above 0, up" if key == "propensity" else "from 0"
            raise InputError(
                f"{file}: a {key} lies {low} to 1, but one is {columns[key][bad].iloc[0]!r}."
            )
    if not len(frame):
        raise InputError(f"{file} has no rows.")
    action, actions = pd.factorize(columns["action"].astype(str), sort=True)
    place = (
        pd.factorize(columns["position"].astype(str))[0] if "position" in columns else 0 * action
    )
    user = (
        pd.factorize(columns["user"].astype(str))[0] if "user" in columns else np.arange(len(frame))
    )
    x = np.ones((len(frame), 1))
    if context:
        known = pd.DataFrame({name: column_in(file, frame, name, "--context") for name in context})
        kind = known.groupby(context, sort=False, dropna=False).ngroup()
        x = np.array(list(map(context_of, known.drop_duplicates().to_dict("records"))))[kind]

    def every() -> Iterator[Rounds]:
        # An action at each position is an arm of its own.
        state, first = (
            State.empty(actions.size * (place.max() + 1), x.shape[1]),
            place * actions.size,
        )
        for part in np.array_split(np.arange(len(frame)), min(UPDATES, len(frame))):
            offered, reward = first[part, None] + np.arange(actions.size), chances["reward"][part]
            logs = action[part], reward, chances["propensity"][part], user[part]
            yield Rounds(state, offered, x[part], *logs)
            state = state.updated(first[part] + action[part], reward, x[part])

    return compared(f"Policies on {file.name}", every(), epsilon, alpha, chances.get("target"))
