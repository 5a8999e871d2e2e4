"""FNN (Zhang, Du and Wang, 2016): an MLP whose embeddings start as a trained FM's."""

from typing import Any

import torch
from torch import Tensor, nn

from models.layers import Flat
from models.ranking import Task
from models.ranking.fm import Fm
from models.ranking.network import Deep
from models.runtime.encoder import Encoder


class Fnn(Deep):
    """It trains `fm` first, with those given options that the two share, and then fine-tunes."""

    def build(self, encoder: Encoder) -> nn.Module:
        return FnnModule(self, encoder)

    def start(self, module: Any, task: Task) -> None:
        """A value's embedding is its FM vector, and then its FM weight."""
        fm: Any = (
            Fm(**self.model_dump(include=set(Fm.model_fields), exclude_unset=True))
            .train(task)[0]
            .inner
        )
        own, vectors = module.flat.fields.table, fm.vectors.fields.table
        weights = fm.linear.weights.table.weight[: len(own.weight)]
        own.weight[:] = torch.cat([vectors.weight, weights], 1)
        own.squares[:] = vectors.squares  # So that the first steps do not undo them, nor thaw them.


class FnnModule(nn.Module):
    def __init__(self, options: Fnn, encoder: Encoder) -> None:
        super().__init__()
        self.flat = Flat(options, encoder, options.dim + 1)
        self.deep = options.mlp(self.flat.width)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return self.deep(self.flat(dense, ids))
