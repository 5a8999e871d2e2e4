"""The rankers by name, and what each of them provides."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from recmill.options import Options

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import NDArray

    from embeddings.snapshot import Snapshot
    from models.runtime.encoder import Encoder, Inputs

RANKERS = {
    "lr": "models.ranking.lr:Lr",
    "poly2": "models.ranking.poly2:Poly2",
    "fm": "models.ranking.fm:Fm",
    "ffm": "models.ranking.ffm:Ffm",
    "gbdt": "models.ranking.gbdt:Gbdt",
    "gbdt_lr": "models.ranking.gbdt_lr:GbdtLr",
    "ls_plm": "models.ranking.ls_plm:LsPlm",
    "deep_crossing": "models.ranking.deep_crossing:DeepCrossing",
    "pnn": "models.ranking.pnn:Pnn",
    "wide_deep": "models.ranking.wide_deep:WideDeep",
    "dcn": "models.ranking.dcn:Dcn",
    "dcn_v2": "models.ranking.dcn_v2:DcnV2",
    "fnn": "models.ranking.fnn:Fnn",
    "deepfm": "models.ranking.deepfm:DeepFm",
    "nfm": "models.ranking.nfm:Nfm",
    "afm": "models.ranking.afm:Afm",
    "din": "models.ranking.din:Din",
    "dien": "models.ranking.dien:Dien",
    "drn": "models.ranking.drn:Drn",
}

Space = dict[str, list[Any] | tuple[float, float]]
"""For each option: values to choose from, or the ends of a range on a log scale."""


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
    parent: Path | None = None
    """For a warm start: the folder of the ranker to continue from, which has the same layout."""
    is_parent: bool = False
    """If so, it saves what a warm start needs."""
    snapshot: "Snapshot | None" = None
    """The embedding that the option `start_from` names, from before all of the rows."""
    events: "tuple[pa.Table, pa.Table] | None" = None
    """The `user` and `time` of the training rows, and of the validation rows."""
    train_weights: "NDArray | None" = None
    valid_weights: "NDArray | None" = None
    """From `events.weight`."""
    device: str = "cpu"
    """The config's setting."""


class Ranker(Options):
    """A ranker's options, and its training."""

    space: ClassVar[Space] = {}
    """What `recmill tune` searches."""

    @abstractmethod
    def fit(self, task: Task, folder: Path) -> dict[str, Any]:
        """Write `trees.txt` or `network.onnx`, and return facts about the fit to log."""
