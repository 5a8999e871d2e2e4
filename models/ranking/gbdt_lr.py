"""GBDT+LR (He et al., 2014): a logistic regression on the leaves that a row falls in."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from models.ranking import Task
from models.ranking.gbdt import Gbdt
from recmill.metrics import log_loss


class GbdtLr(Gbdt):
    """The trees find crosses, and the regression weighs all their leaves together.

    One weight for each leaf, summed over the trees, is again a tree model. So the weights replace
    the leaf values, and scoring costs what the trees cost.
    """

    strengths: list[PositiveFloat] = Field([10_000, 3000, 1000, 300, 100, 30, 10], min_length=1)
    """L2 penalties for the regression, tried from the strongest while validation improves."""

    def one_hot(self, booster: lightgbm.Booster, matrix: NDArray, threads: int) -> csr_array:
        leaf = np.asarray(booster.predict(matrix, pred_leaf=True, num_threads=threads), np.int32)
        rows, trees = leaf.reshape(len(matrix), -1).shape
        column = leaf.reshape(rows, trees) + np.arange(trees, dtype=np.int32) * self.leaves
        parts = np.ones(column.size, np.float32), column.ravel(), np.arange(rows + 1) * trees
        return csr_array(parts, shape=(rows, trees * self.leaves))

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        booster, *matrices = self.boost(task)
        train, valid = (self.one_hot(booster, matrix, task.threads) for matrix in matrices)
        regression = LogisticRegression(warm_start=True, max_iter=200)
        best = np.inf
        for strength in sorted(self.strengths, reverse=True):
            regression.set_params(C=1 / strength).fit(train, task.train_labels)
            loss = log_loss(task.valid_labels, regression.predict_proba(valid)[:, 1])
            if loss >= best:
                break
            best, chosen = loss, strength
            weights = regression.coef_.reshape(-1, self.leaves).astype(float)
            weights[0] += regression.intercept_[0]
        for tree in booster.dump_model()["tree_info"]:  # Some have fewer leaves than they may.
            for leaf in range(tree["num_leaves"]):
                booster.set_leaf_output(tree["tree_index"], leaf, weights[tree["tree_index"], leaf])
        (folder / "trees.txt").write_text(booster.model_to_string())
        return {"trees": booster.num_trees(), "strength": chosen}
