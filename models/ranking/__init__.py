"""The rankers by name, and what each of them provides."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recmill.options import Options

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from models.runtime import Encoder, Inputs

RANKERS = {
    "gbdt": "models.ranking.gbdt:Gbdt",
    "gbdt_lr": "models.ranking.gbdt_lr:GbdtLr",
    "wide_deep": "models.ranking.wide_deep:WideDeep",
}


@dataclass(frozen=True)
class Task:
    """What a ranker is given. The validation rows are later than the training rows."""

    encoder: "Encoder"
    train: "Inputs"
    train_labels: "NDArray"
    valid: "Inputs"
    valid_labels: "NDArray"
    seed: int
    threads: int


class Ranker(Options):
    """A ranker's options, and its training."""

    @abstractmethod
    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        """Write `trees.txt` or `network.onnx`, and return facts about the fit to log."""
