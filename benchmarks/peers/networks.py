"""A peer's networks, through its own training loop: networks.py PEER ROWS.npz SETTINGS.json"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from tempfile import gettempdir
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader

DIM, HIDDEN, ITEM = 16, [256, 128], "f1"
Columns = dict[str, np.ndarray]
Trainer = tuple[Callable[[Columns, np.ndarray], Any], Callable[[Columns], Any]]


def deepctr(name: str, sizes: dict[str, int], length: int, batch: int, device: str) -> Trainer:
    with patch("threading.Thread.start"):  # Its import starts a thread that calls home.
        from deepctr_torch import models
        from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat

    own = [SparseFeat(name, size, DIM) for name, size in sizes.items()]
    steps = SparseFeat(f"hist_{ITEM}", sizes[ITEM], DIM, embedding_name=ITEM)
    longer = [*own, VarLenSparseFeat(steps, length, length_name="seq_length")]
    deep = {"dnn_hidden_units": HIDDEN, "device": device}
    model = {
        "lr": lambda: models.WDL(own, [], dnn_hidden_units=()),
        "fm": lambda: models.DeepFM(own, own, dnn_hidden_units=()),
        "ls_plm": lambda: models.MLR(own, region_num=8),
        "wide_deep": lambda: models.WDL(own, own, **deep),
        "deepfm": lambda: models.DeepFM(own, own, **deep),
        "dcn": lambda: models.DCN(own, own, **deep),
        "dcn_v2": lambda: models.DCN(own, own, cross_parameterization="matrix", **deep),
        "nfm": lambda: models.NFM(own, own, **deep),
        "afm": lambda: models.AFM(own, own),
        "pnn": lambda: models.PNN(own, **deep),
        "din": lambda: models.DIN(longer, [ITEM], att_hidden_size=(32,), **deep),
        "dien": lambda: models.DIEN(longer, [ITEM], "AUGRU", att_hidden_units=(32,), **deep),
    }[name]()
    model.compile("adam", "binary_crossentropy")
    return (
        lambda x, y: model.fit(dict(x), y, batch_size=batch, epochs=1, verbose=0),
        lambda x: model.predict(dict(x), batch).ravel(),
    )


def rechub(name: str, sizes: dict[str, int], length: int, batch: int, device: str) -> Trainer:
    from torch_rechub.basic.features import SequenceFeature, SparseFeature
    from torch_rechub.models import ranking
    from torch_rechub.trainers import CTRTrainer
    from torch_rechub.utils.data import TorchDataset

    own, mlp = [SparseFeature(name, size, DIM) for name, size in sizes.items()], {"dims": HIDDEN}
    item, others = [f for f in own if f.name == ITEM], [f for f in own if f.name != ITEM]
    steps = [SequenceFeature(f"hist_{ITEM}", sizes[ITEM], DIM, "concat", ITEM)]
    model = {
        "wide_deep": lambda: ranking.WideDeep(own, own, mlp),
        "deepfm": lambda: ranking.DeepFM(own, own, mlp),
        "dcn": lambda: ranking.DCN(own, 2, mlp),
        "dcn_v2": lambda: ranking.DCNv2(own, 2, mlp, use_low_rank_mixture=False),
        "din": lambda: ranking.DIN(others, steps, item, mlp, {"dims": [32]}),
    }[name]()
    trainer = CTRTrainer(model, device=device)

    def predict(x: Columns) -> Any:
        return model.eval()({n: torch.from_numpy(ids).to(device) for n, ids in x.items()}).cpu()

    return (
        lambda x, y: trainer.train_one_epoch(DataLoader(TorchDataset(x, y), batch, shuffle=True)),
        predict,
    )


def fuxictr(name: str, sizes: dict[str, int], length: int, batch: int, device: str) -> Trainer:
    """Its package lacks these two models, so they are made of its layers and its training step."""
    sys.modules["fuxictr.preprocess.tokenizer"] = MagicMock()  # Not used here, and it needs Ray.
    from fuxictr.features import FeatureMap
    from fuxictr.pytorch import layers
    from fuxictr.pytorch.models import BaseModel

    fields = FeatureMap("rows", gettempdir())
    for field, size in sizes.items():
        fields.features[field] = {"type": "categorical", "vocab_size": size, "source": ""}
    fields.labels, fields.num_fields = ["y"], len(sizes)
    wide = {"wide_deep": layers.LogisticRegression, "deepfm": layers.FactorizationMachine}[name]

    class Model(BaseModel):
        def forward(self, inputs: Any) -> dict[str, torch.Tensor]:
            vectors = self.vectors(x := self.get_inputs(inputs))
            first = self.wide(x, vectors) if name == "deepfm" else self.wide(x)
            return {"y_pred": self.output_activation(first + self.deep(vectors.flatten(1)))}

    gpu = 0 if device == "cuda" else -1
    model = Model(fields, gpu=gpu, verbose=0, model_root=gettempdir(), metrics=["AUC"])
    model.vectors, model.wide = layers.FeatureEmbedding(fields, DIM), wide(fields)
    model.deep = layers.MLP_Block(len(sizes) * DIM, HIDDEN, output_dim=1)
    model.compile("adam", "binary_crossentropy", 1e-3)
    model.reset_parameters()
    model.model_to_device()
    model._max_gradient_norm = 10.0

    def fit(x: Columns, y: np.ndarray) -> None:
        rows: Any = np.column_stack([*(x[field] for field in sizes), y])
        model.train()
        for part in DataLoader(rows, batch, shuffle=True):  # As its own loader, which needs Ray.
            model.train_step(dict(zip([*sizes, "y"], part.unbind(1), strict=True)))

    return (
        fit,
        lambda x: model.eval()({n: torch.from_numpy(x[n]) for n in sizes})["y_pred"].cpu().ravel(),
    )


def measured(
    build: Callable[[], Trainer], rows: Any, epochs: int, history: bool
) -> dict[str, float]:
    """Its best epoch on the test rows, and the training time up to there."""

    def columns(part: str, size: int | None = None) -> Columns:
        found = {f"f{n}": ids[:size].astype(np.int64) for n, ids in enumerate(rows[part].T)}
        steps = rows[f"{part}_history"][:size].astype(np.int64)
        return found | (
            {f"hist_{ITEM}": steps, "seq_length": (steps > 0).sum(1)} if history else {}
        )

    torch.manual_seed(0)
    build()[0](columns("train", 4096), rows["labels"][:4096])
    train, test, best, started = (
        columns("train"),
        columns("test"),
        {"auc": 0.0},
        time.perf_counter(),
    )
    fit, predict = build()
    for epoch in range(1, epochs + 1):
        fit(train, rows["labels"])
        seconds = time.perf_counter() - started
        with torch.no_grad():
            if (score := roc_auc_score(rows["truth"], predict(test))) <= best["auc"]:
                break
        best, started = (
            {"seconds": seconds, "auc": score, "epochs": epoch},
            time.perf_counter() - seconds,
        )
    return best


if __name__ == "__main__":
    peer = {"DeepCTR-Torch": deepctr, "torch-rechub": rechub, "FuxiCTR": fuxictr}[sys.argv[1]]
    rows, settings = dict(np.load(sys.argv[2])), json.loads(sys.argv[3])
    sizes = {f"f{n}": int(size) for n, size in enumerate(rows["sizes"])}
    shape = sizes, rows["train_history"].shape[1], settings["batch"], settings["device"]
    found = {
        name: measured(
            partial(peer, name, *shape), rows, settings["epochs"], name in ("din", "dien")
        )
        for name in settings["models"]
    }
    print("\n" + json.dumps(found))
