"""Node2vec on BlogCatalog.

10 walks of 80 from each node, p = q = 0.25; 128 dimensions, window 10, one epoch. Macro-F1 is of
one-vs-rest logistic regression on half the nodes, each node given as many labels as it has, and
is the mean of three splits. Neither walker's time includes compiling.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.common import THREADS, Results, data, peer
from embeddings.corpus import Corpus, graph_of
from embeddings.node2vec import Node2vec

METHOD = Node2vec(dim=128, walks=10, length=80, window=10, p=0.25, q=0.25)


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
    graph = graph_of(np.r_[a, b], np.r_[b, a], np.ones(2 * a.size), len(labels))
    corpus = Corpus(pa.array(map(str, range(len(labels)))), graph)

    with TemporaryDirectory() as scratch:
        edges.to_csv(file := Path(scratch) / "edges.tsv", sep="\t", header=False, index=False)
        theirs = peer("pecanpy_walks", file, THREADS)["seconds"]
    next(METHOD.walk(corpus, 0, THREADS))
    started = time.perf_counter()
    list(METHOD.walk(corpus, 0, THREADS))
    walked = time.perf_counter()
    snapshot = METHOD.fit(corpus, 0, THREADS)
    fitted = time.perf_counter()
    return [
        {"walker": "PecanPy SparseOTF", "walks, s": round(theirs, 2), "times the peer": 1.0},
        {
            "walker": "recmill",
            "walks, s": round(walked - started, 2),
            "times the peer": round(theirs / (walked - started), 1),
            "walks and gensim, s": round(fitted - walked, 1),
            "macro-F1": round(macro_f1(snapshot.vectors, labels), 4),
        },
    ]
