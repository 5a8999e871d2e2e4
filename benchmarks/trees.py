"""GBDT+LR on KuaiRand's features of 2022-05-05: fitting, and scoring that day's rows.

The peer is given the same matrix. It has the same settings for the trees, with LightGBM's defaults
for the rest, and tries one penalty for the regression where we try several.
"""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from benchmarks.common import THREADS, Results, example, timed
from jobs import evaluate, features
from jobs.periods import periods
from jobs.project import Project
from models.encoding import fit_encoder
from models.fitting import features_of
from models.ranking import Task
from models.ranking.gbdt_lr import GbdtLr
from models.runtime.model import load_weights
from recmill.config import load
from recmill.metrics import auc

DAY = date(2022, 5, 5)


def run() -> Results:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        project = Project(load(example("kuairand", folder, embeddings=[])))
        *earlier, last = features.usable(project, periods(project, DAY).train, "train on")
        parts = [
            features.at_most(d, 10**7, 0) for d in (earlier, [last], evaluate.tested(project, DAY))
        ]
        encoder = fit_encoder(features_of(parts[0]), {}, 10)
        (train, valid, test), labels = (
            map(encoder.encode, parts),
            [p["label"].to_numpy() for p in parts],
        )

        def ours() -> object:
            GbdtLr().fit(Task(encoder, train, labels[0], valid, labels[1], 0, THREADS), folder)
            return load_weights(folder, encoder, THREADS)(test)

        def theirs() -> object:
            (x, categorical), (x_valid, _), (x_test, _) = map(
                encoder.for_trees, (train, valid, test)
            )
            trees = lightgbm.LGBMClassifier(
                n_estimators=1000,
                num_leaves=10,
                learning_rate=0.06,
                min_child_samples=100,
                colsample_bytree=0.5,
                reg_lambda=10,
                n_jobs=THREADS,
                verbose=-1,
            )
            stop: list = [lightgbm.early_stopping(30, verbose=False)]
            trees.fit(
                x,
                labels[0],
                eval_set=[(x_valid, labels[1])],
                categorical_feature=categorical,
                callbacks=stop,
            )
            hot = OneHotEncoder(handle_unknown="ignore")
            line = LogisticRegression(C=0.001, max_iter=1000).fit(
                hot.fit_transform(trees.predict(x, pred_leaf=True)), labels[0]
            )
            return line.decision_function(hot.transform(trees.predict(x_test, pred_leaf=True)))

        ours()  # It compiles.
        found = {"LightGBM and scikit-learn": timed(theirs), "recmill": timed(ours)}
    slow = next(iter(found.values()))[1]
    return [
        {
            "library": name,
            "seconds": round(seconds, 1),
            "times": round(slow / seconds, 1),
            "AUC": round(auc(labels[2], scores), 4),
        }
        for name, (scores, seconds) in found.items()
    ]
