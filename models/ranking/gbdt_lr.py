"""GBDT+LR (He et al., 2014): a logistic regression on the leaves that a row falls in."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from models.leaves import Leaves
from models.logistic import fit_logistic
from models.ranking import Task
from models.ranking.gbdt import Gbdt
from models.runtime.arrays import CHUNK

MAX_CELLS = 100_000_000
"""Rows times trees. Past it, the regression learns from the latest rows only."""


class GbdtLr(Gbdt):
    """The trees find crosses, and the regression weighs all their leaves together.

    The L2 penalty draws each weight toward the leaf's boosted value: drawn toward zero, the
    regression does worse than the trees alone.

    One weight for each leaf, summed over the trees, is again a tree model. So the weights replace
    the leaf values, and scoring costs what the trees cost.
    """

    strengths: list[PositiveFloat] = Field([30_000, 10_000, 3000, 1000, 300, 100], min_length=1)
    """L2 penalties for the regression, tried from the strongest while validation improves."""

    def one_hot(
        self, booster: lightgbm.Booster, matrix: NDArray, width: int, threads: int
    ) -> Leaves:
        leaf = np.empty((len(matrix), booster.num_trees()), np.uint16)
        for start in range(0, len(matrix), CHUNK):
            part = matrix[start : start + CHUNK]
            found = booster.predict(part, pred_leaf=True, num_threads=threads)
            leaf[start : start + CHUNK] = np.reshape(found, (len(part), -1))
        return Leaves(leaf, width, threads)

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        booster, *matrices = self.boost(task)
        trees = booster.dump_model()["tree_info"]
        width = max(tree["num_leaves"] for tree in trees)  # Some have fewer than others.
        latest = slice(-(MAX_CELLS // booster.num_trees()), None)
        train, valid = (
            self.one_hot(booster, m, width, task.threads)
            for m in (matrices[0][latest], matrices[1])
        )
        labels, weight = (
            task.train_labels[latest],
            1 if task.train_weights is None else task.train_weights[latest],
        )
        leaves = [(t["tree_index"], leaf) for t in trees for leaf in range(t["num_leaves"])]
        boosted = np.zeros((len(trees), width))
        for leaf in leaves:
            boosted[leaf] = booster.get_leaf_output(*leaf)

        best, weights = np.inf, boosted.ravel()
        for strength in sorted(self.strengths, reverse=True):
            tried = fit_logistic(train, labels, boosted.ravel(), strength, weights, weight)
            z = valid @ tried
            loss = np.average(
                np.logaddexp(0, z) - task.valid_labels * z, weights=task.valid_weights
            )
            if loss >= best:
                break
            best, weights, chosen = loss, tried, strength
        for leaf in leaves:
            booster.set_leaf_output(*leaf, weights.reshape(boosted.shape)[leaf])
        (folder / "trees.txt").write_text(booster.model_to_string())
        return {"trees": len(trees), "strength": chosen}
