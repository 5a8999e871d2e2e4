"""Neural collaborative filtering (He et al., 2017): GMF, an MLP, or both."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from models.layers import mlp
from models.recall import Decaying, Recall
from models.recall.log import Log
from models.recall.lookups import by_scores
from models.recall.neural import Neural
from models.trainer import Embeds

PAIRS_AT_ONCE = 2**16


class NeuralCf(Embeds, Neural, Decaying):
    """No index can search an MLP, so it scores every user against every item that it keeps."""

    towers: Literal["gmf", "mlp", "both"] = "both"
    """`gmf` weighs the product of two vectors, and `mlp` reads them side by side."""
    dim: PositiveInt = 32
    """The length of an embedding, in each tower."""
    hidden: list[PositiveInt] = [64, 32]
    """The widths of the MLP's layers."""
    negatives: PositiveInt = 4
    """Random items for each positive, drawn anew each time. The user's own do not count."""
    max_items: PositiveInt = 5000
    """It keeps to this many of the most active items."""
    embedding_rate: PositiveFloat = 0.15
    """Adagrad's, for the embeddings."""
    embedding_l2: NonNegativeFloat = 0.15
    """The penalty on an embedding, each time that a batch touches it."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        liked, items, limited = log.liked_most(self.half_life, self.max_items)
        pairs = liked.tocoo()
        user, item, weight = map(torch.from_numpy, (pairs.row, pairs.col, pairs.data))
        known = (user.long() * items.size + item).sort().values
        network = NeuMf(self, len(log.users), items.size)

        def loss(rows: Tensor, draws: torch.Generator) -> Tensor:
            drawn = torch.randint(items.size, (len(rows), self.negatives), generator=draws)
            scores = network(user[rows], torch.cat([item[rows, None], drawn], 1))
            asked = user[rows, None].long() * items.size + drawn
            negative = known[torch.searchsorted(known[:-1], asked)] != asked
            losses = softplus(-scores[:, 0]) + (softplus(scores[:, 1:]) * negative).sum(1)
            return (losses * weight[rows]).sum()

        facts = self.learn_by_sampling(network, pairs.nnz, loss, seed, threads)

        @torch.no_grad()
        def score(users: NDArray) -> NDArray:
            parts = torch.from_numpy(users).split(max(PAIRS_AT_ONCE // items.size, 1))
            return torch.cat(
                [network(part, torch.arange(items.size)[None]) for part in parts]
            ).numpy()

        return Recall(
            by_scores(score, np.diff(liked.indptr) > 0, items, log.excluded),
            facts=facts | limited,
        )


class NeuMf(nn.Module):
    def __init__(self, options: NeuralCf, users: int, items: int) -> None:
        super().__init__()
        self.towers, self.dim = options.towers, options.dim
        width = options.dim * (2 if options.towers == "both" else 1)
        self.users, self.items = (options.table(n, width, spread=0.1) for n in (users, items))
        self.h, self.bias = nn.Parameter(torch.ones(options.dim)), nn.Parameter(torch.zeros(1))
        self.mlp = mlp(2 * options.dim, options.hidden)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        """users (batch,) and items (batch or 1, n) to log-odds (batch, n)."""
        p, q = torch.broadcast_tensors(self.users(users)[:, None], self.items(items))
        score, dim = self.bias, self.dim
        if self.towers != "mlp":
            score = score + (p[..., :dim] * q[..., :dim] * self.h).sum(2)
        if self.towers != "gmf":
            score = score + self.mlp(torch.cat([p[..., -dim:], q[..., -dim:]], 2)).squeeze(2)
        return score.float()
