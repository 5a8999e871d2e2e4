"""DRN's minor updates: its networks' last layers as one duel."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from models.ranking.drn import Drn
from models.ranking.network import save_members, saved_members
from models.runtime.model import Model
from recmill.bandits import Duel


class Live:
    """A trained `drn`. A row's `features` times `duel.weights` orders a request's candidates."""

    def __init__(self, ranker: Drn, folder: Path, example: pa.Table) -> None:
        self.folder, self.encoder = folder, Model(folder).encoder
        self.members = [ranker.restored(self.encoder, own) for own in saved_members(folder)]
        self.heads = [member.get_parameter("inner.head.weight") for member in self.members]
        # At one scale, so that a perturbation reaches small features as it does large ones.
        self.scale = np.ones(1)
        spread = self.features(example).std(0)
        self.scale = np.maximum(spread, 0.01 * spread.mean()) + 1e-9
        self.duel = Duel(torch.cat(tuple(self.heads), 1).detach().numpy()[0] * self.scale)

    @torch.no_grad()
    def features(self, rows: pa.Table) -> NDArray:
        inputs = list(map(torch.from_numpy, self.encoder.encode(rows)))
        parts = [m.inner.features(m.inner.flat(*inputs)) for m in self.members]  # type: ignore[operator]
        return np.asarray(torch.cat(parts, 1).numpy() / self.scale)

    @torch.no_grad()
    def save(self, folder: Path) -> None:
        """The ranker's folder with the updated weights, as a parent for `fitting.fit`."""
        shutil.copytree(self.folder, folder)
        weights = torch.from_numpy(self.duel.weights / self.scale).chunk(len(self.heads))
        for head, own in zip(self.heads, weights, strict=True):
            head.copy_(own)
        save_members(self.members, folder)
