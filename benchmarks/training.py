"""Wide&Deep and DeepFM: the time to reach each peer's best AUC.

A peer trains until an epoch brings no gain, and is timed to its best. We are timed for the fewest
whole epochs that do as well.
"""

from functools import cache

from benchmarks.common import Results
from benchmarks.contest import MAIN, SIZES, Contest

ROWS, EPOCHS = 300_000, 5


def run() -> Results:
    found = []
    for ids in SIZES:
        contest = Contest(ids, ROWS)
        ours = cache(contest.ours)
        for name, peers in contest.theirs(MAIN, EPOCHS).items():
            rows = []
            for library, best in peers.items():
                for epochs in range(1, EPOCHS + 1):
                    if (own := ours(name, epochs))["auc"] >= best["auc"]:
                        break
                reached = own["auc"] >= best["auc"]
                rows.append(
                    {
                        "model": name,
                        "ids": ids,
                        "peer": library,
                        "its AUC": round(best["auc"], 4),
                        "its seconds": round(best["seconds"], 1),
                        "our AUC": round(own["auc"], 4),
                        "our seconds": round(own["seconds"], 2),
                        "times": round(best["seconds"] / own["seconds"], 1)
                        if reached
                        else "not reached",
                    }
                )
            found += rows
    return found
