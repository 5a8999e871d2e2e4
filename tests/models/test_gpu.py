from dataclasses import replace

import pytest
import torch

from models.ranking import RANKERS
from models.ranking.network import export, log_odds
from recmill import metrics
from tests.models.planted import planted, ranker, task_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")


@pytest.mark.parametrize("history", [0, 3], ids=["replayed", "with a history"])
@pytest.mark.parametrize("name", [name for name in RANKERS if "gbdt" not in name])
def test_a_gpu_learns_what_the_cpu_does(name, history, tmp_path):
    history = 3 if name in ("din", "dien") else history
    task = replace(task_of(planted(12_000, 0)[0], planted(4000, 1)[0], history), threads=2)
    model = ranker(name, epochs=8, **{"dropout": 0.1} if name == "pnn" else {})
    found = []
    for device in ("cpu", "auto"):
        network, facts = model.train(replace(task, device=device))
        found.append(metrics.auc(task.valid_labels, log_odds(network, task.valid)))
    assert facts["gpu"] and found[1] == pytest.approx(found[0], abs=0.015)
    export(network, task.valid, tmp_path / "network.onnx")
