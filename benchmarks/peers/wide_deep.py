"""A peer's Wide&Deep for one epoch, through its own training loop: wide_deep.py PEER ROWS.npz"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

DIM, HIDDEN, BATCH = 16, [256, 128], 2048
Columns = dict[str, np.ndarray]
Trainer = tuple[Callable[[Columns, np.ndarray], Any], Callable[[Columns], Any]]


def deepctr(sizes: dict[str, int]) -> Trainer:
    with patch("threading.Thread.start"):  # Its import starts a thread that calls home.
        from deepctr_torch.inputs import SparseFeat
        from deepctr_torch.models import WDL

    fields = [SparseFeat(name, size, DIM) for name, size in sizes.items()]
    model = WDL(fields, fields, dnn_hidden_units=HIDDEN)
    model.compile("adam", "binary_crossentropy")
    return (
        lambda x, y: model.fit(dict(x), y, batch_size=BATCH, epochs=1, verbose=0),
        lambda x: model.predict(dict(x), BATCH).ravel(),
    )


def rechub(sizes: dict[str, int]) -> Trainer:
    from torch.utils.data import DataLoader
    from torch_rechub.basic.features import SparseFeature
    from torch_rechub.models.ranking import WideDeep
    from torch_rechub.trainers import CTRTrainer
    from torch_rechub.utils.data import TorchDataset

    fields = [SparseFeature(name, size, DIM) for name, size in sizes.items()]
    model = WideDeep(fields, fields, {"dims": HIDDEN})
    trainer = CTRTrainer(model)
    return (
        lambda x, y: trainer.train_one_epoch(DataLoader(TorchDataset(x, y), BATCH, shuffle=True)),
        lambda x: model.eval()({name: torch.from_numpy(ids) for name, ids in x.items()}).detach(),
    )


def columns(ids: np.ndarray) -> Columns:
    return {f"f{n}": column.astype(np.int64) for n, column in enumerate(ids.T)}


if __name__ == "__main__":
    build = {"DeepCTR-Torch": deepctr, "torch-rechub": rechub}[sys.argv[1]]
    rows = dict(np.load(sys.argv[2]))
    sizes = {f"f{n}": int(size) for n, size in enumerate(rows["sizes"])}
    torch.manual_seed(0)
    build(sizes)[0](columns(rows["train"][:8192]), rows["labels"][:8192])
    train = columns(rows["train"])
    started = time.perf_counter()
    fit, predict = build(sizes)
    fit(train, rows["labels"])
    seconds = time.perf_counter() - started
    score = roc_auc_score(rows["truth"], predict(columns(rows["test"])))
    print("\n" + json.dumps({"seconds": seconds, "auc": score}))
