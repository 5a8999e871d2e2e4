"""The gate's decision for each of a day's rankers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from jobs.evaluate import judge_of
from recmill.config import Gate
from recmill.gate import MERGED, POPULARITY, Judge


@dataclass(frozen=True)
class Verdict:
    decision: Literal["promoted", "pending", "passed", "rejected", "historical", "refresh"]
    reason: str


@dataclass(frozen=True)
class Comparison:
    """The champion's scores, on the test rows that it was not trained on."""

    judge: Judge
    scores: NDArray

    def metrics(self) -> dict[str, float]:
        return self.judge.summary(self.scores)


def decide(
    gate: Gate, test: pa.Table, names: list[str], champion: NDArray | str
) -> dict[str, Verdict]:
    """`champion` is its scores for the rows (NaN where it has none), or why there are none."""
    judge, verdicts, losses = judge_of(gate, test), {}, {}
    columns = {name: f"score:{name}" for name in (POPULARITY, MERGED)}
    baselines = {n: test[c].to_numpy() for n, c in columns.items() if c in test.column_names}
    for name in names:
        scores = test[f"score:{name}"].to_numpy()
        if failures := judge.failures(scores, baselines):
            verdicts[name] = Verdict("rejected", "; ".join(failures))
            continue
        if isinstance(champion, str):
            passes, evidence = True, f"it passes the absolute checks, and {champion}"
        else:
            shared = ~np.isnan(champion)
            paired = judge_of(gate, test.filter(shared))
            passes, evidence = paired.against_champion(scores[shared], champion[shared])
        verdicts[name] = Verdict("passed" if passes else "rejected", evidence)
        if passes:
            losses[name] = judge.loss(scores)
    if losses:
        best = min(losses, key=losses.__getitem__)  # The first of equals, in the config's order.
        for name in losses:
            reason = verdicts[name].reason
            verdicts[name] = (
                Verdict("pending" if gate.approval else "promoted", reason)
                if name == best
                else Verdict("passed", f"{reason}; {best} was chosen")
            )
    return verdicts
