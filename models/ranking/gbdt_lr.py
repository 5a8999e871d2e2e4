"""GBDT+LR (He et al., 2014): a logistic regression on the leaves that a row falls in."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.sparse import csr_array

from models.logistic import fit_logistic
from models.ranking import Task
from models.ranking.gbdt import Gbdt


class GbdtLr(Gbdt):
    """The trees find crosses, and the regression weighs all their leaves together.

    The L2 penalty draws each weight toward the leaf's boosted value: drawn toward zero, the
    regression does worse than the trees alone.

    One weight for each leaf, summed over the trees, is again a tree model. So the weights replace
    the leaf values, and scoring costs what the trees cost.
    """

    strengths: list[PositiveFloat] = Field([30_000, 10_000, 3000, 1000, 300, 100], min_length=1)
    """L2 penalties for the regression, tried from the strongest while validation improves."""

    def one_hot(self, booster: lightgbm.Booster, matrix: NDArray, threads: int) -> csr_array:
        leaf = np.asarray(booster.predict(matrix, pred_leaf=True, num_threads=threads), np.int32)
        rows, trees = leaf.reshape(len(matrix), -1).shape
        column = leaf.reshape(rows, trees) + np.arange(trees, dtype=np.int32) * self.leaves
        parts = np.ones(column.size), column.ravel(), np.arange(rows + 1) * trees
        return csr_array(parts, shape=(rows, trees * self.leaves))

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        booster, *matrices = self.boost(task)
        train, valid = (self.one_hot(booster, matrix, task.threads) for matrix in matrices)
        # Some trees have fewer leaves than they may.
        trees = booster.dump_model()["tree_info"]
        leaves = [(t["tree_index"], leaf) for t in trees for leaf in range(t["num_leaves"])]
        boosted = np.zeros((len(trees), self.leaves))
        for leaf in leaves:
            boosted[leaf] = booster.get_leaf_output(*leaf)

        best, weights = np.inf, boosted.ravel()
        for strength in sorted(self.strengths, reverse=True):
            tried = fit_logistic(
                train,
                task.train_labels,
                boosted.ravel(),
                strength,
                weights,
                1 if task.train_weights is None else task.train_weights,
            )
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
