"""obp's four estimates: obp_estimates.py ROUNDS.npz"""

import json
import sys
from unittest.mock import MagicMock

import numpy as np

if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(["matplotlib", "matplotlib.pyplot", "seaborn"], MagicMock()))
    from obp import ope

    rounds = dict(np.load(sys.argv[1]))
    policy, model = (
        np.tile(rounds.pop(n), (rounds["reward"].size, 1, 1)) for n in ("policy", "model")
    )
    estimators = {
        "replay": ope.ReplayMethod(),
        "ips": ope.InverseProbabilityWeighting(),
        "snips": ope.SelfNormalizedInverseProbabilityWeighting(),
        "doubly_robust": ope.DoublyRobust(),
    }
    given = rounds | {"action_dist": policy, "estimated_rewards_by_reg_model": model}
    print(json.dumps({n: own.estimate_policy_value(**given) for n, own in estimators.items()}))
