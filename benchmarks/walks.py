"""Node2vec on BlogCatalog, from edges to vectors.

10 walks of 80 from each node, p = q = 0.25; 128 dimensions, window 10, one epoch. Macro-F1 is of
one-vs-rest logistic regression on half the nodes, each node given as many labels as it has, and
is the mean of three splits. No time includes compiling. EGES's four side fields are random.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.common import THREADS, Results, data, peer, timed
from embeddings.corpus import Corpus, graph_of
from embeddings.eges import Eges
from embeddings.methods import Method
from embeddings.node2vec import Node2vec

SHAPE: dict[str, Any] = {"dim": 128, "walks": 10, "length": 80, "window": 10, "p": 0.25, "q": 0.25}


def macro_f1(vectors: np.ndarray, labels: np.ndarray) -> float:
    scores = []
    for split in range(3):
        train, test = np.array_split(np.random.default_rng(split).permutation(len(labels)), 2)
        classifier = OneVsRestClassifier(LogisticRegression(solver="liblinear"))
        chances = classifier.fit(vectors[train], labels[train]).predict_proba(vectors[test])
        chosen = (-chances).argsort(1).argsort(1) < labels[test].sum(1, keepdims=True)
        scores.append(f1_score(labels[test], chosen, average="macro"))
    return float(np.mean(scores))


def run() -> Results:
    edges = pd.read_csv(data("blogcatalog") / "edges.csv.gz")
    known = pd.read_csv(data("blogcatalog") / "labels.csv.gz")
    labels = pd.crosstab(known["node"], known["label"]).to_numpy() > 0
    a, b = edges.to_numpy().T
    items, rng = pa.array(map(str, range(len(labels)))), np.random.default_rng(0)
    sides = {f"side{n}": rng.integers(n, size=len(items)).astype(str) for n in (5, 20, 100, 1000)}

    def ours(method: Method) -> np.ndarray:
        graph = graph_of(np.r_[a, b], np.r_[b, a], np.ones(2 * a.size), len(labels))
        corpus = Corpus(items, graph, sides=pa.table({"id": items} | sides))
        return method.fit(corpus, 0, THREADS).vectors

    with TemporaryDirectory() as scratch:
        edges.to_csv(file := Path(scratch) / "edges.tsv", sep="\t", header=False, index=False)
        slow = peer("pecanpy_vectors", file, THREADS, vectors := Path(scratch) / "vectors.npy")[
            "seconds"
        ]
        found = {"PecanPy SparseOTF": (np.load(vectors), slow)}
    ours(Eges(walks=1, length=3))
    methods = {
        "node2vec": Node2vec(**SHAPE),
        "node2vec, numba": Node2vec(**SHAPE, trainer="numba", learning_rate=0.05),
        "eges, four side fields": Eges(**SHAPE),
    }
    found |= {name: timed(partial(ours, method)) for name, method in methods.items()}
    return [
        {
            "trainer": name,
            "seconds": round(seconds, 1),
            "times": round(slow / seconds, 1),
            "macro-F1": round(macro_f1(own, labels), 4),
        }
        for name, (own, seconds) in found.items()
    ]
