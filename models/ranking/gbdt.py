"""Gradient-boosted trees, by LightGBM (Ke et al., 2017)."""

from pathlib import Path
from typing import Any, ClassVar

import lightgbm
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from models.ranking import Ranker, Space, Task


class Gbdt(Ranker):
    """Strong with no tuning, on little data too. It knows ids only by their counts and rates."""

    space: ClassVar[Space] = {
        "leaves": [4, 6, 10, 16, 31, 63, 127],
        "learning_rate": (0.02, 0.2),
        "min_leaf_rows": [20, 50, 100, 300, 1000],
        "feature_share": (0.15, 1),
        "l2": (0.1, 300),
    }

    trees: PositiveInt = 1000
    """At most this many."""
    patience: PositiveInt = 30
    """Stop after this many trees with no gain on the validation rows."""
    leaves: int | None = Field(None, ge=2, le=1024)
    """In each tree. By default 10, and more past 100,000 rows of the rarer label: twice as many at
    eight times that."""
    learning_rate: PositiveFloat | None = None
    """Each tree's share of its fit. By default 0.06, which grows likewise."""
    tree_positives: PositiveInt = 150_000
    """With more rows of the rarer label than this, each tree learns from a sample of the rows."""
    min_leaf_rows: PositiveInt = 100
    """The fewest rows in a leaf; less where the window has under 20 times as many."""
    feature_share: float = Field(0.5, gt=0, le=1)
    """The share of the features that each tree may use."""
    l2: NonNegativeFloat = 10
    """The penalty on leaf values."""

    def boost(self, task: Task) -> tuple[lightgbm.Booster, NDArray, NDArray]:
        """The trees, and the training and validation matrices."""
        train, categorical = task.encoder.for_trees(task.train)
        valid, _ = task.encoder.for_trees(task.valid)
        rarer = int(min(task.train_labels.sum(), len(train) - task.train_labels.sum()))
        growth = max(rarer / 100_000, 1) ** (1 / 3)
        params = {
            "objective": "binary",
            "num_leaves": self.leaves or round(10 * growth),
            "learning_rate": self.learning_rate or 0.06 * growth,
            "bagging_fraction": min(self.tree_positives / max(rarer, 1), 1),
            "bagging_freq": 5,
            "min_data_in_leaf": min(self.min_leaf_rows, max(len(train) // 20, 1)),
            "feature_fraction": self.feature_share,
            "lambda_l2": self.l2,
            "max_bin": 63,
            "bin_construct_sample_cnt": 30_000,
            "seed": task.seed,
            "num_threads": task.threads,
            "deterministic": True,
            "force_row_wise": True,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(
            train, task.train_labels, weight=task.train_weights, categorical_feature=categorical
        )
        parent = task.parent and lightgbm.Booster(model_str=(task.parent / "trees.txt").read_text())
        booster = lightgbm.train(
            params,
            data,
            self.trees,
            [data.create_valid(valid, task.valid_labels, task.valid_weights)],
            init_model=parent,
            callbacks=[lightgbm.early_stopping(self.patience, verbose=False)],
        )
        return booster, train, valid

    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        booster, *_ = self.boost(task)
        (folder / "trees.txt").write_text(booster.model_to_string())
        return {"trees": booster.num_trees()}
