"""YouTube's candidate network (Covington et al., 2016), with attributes in the item vectors."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from embeddings.top import top_of_product
from models.layers import masked_mean, mlp
from models.recall import Decaying, Recall
from models.recall.log import Log
from models.recall.lookups import Vectors
from models.recall.neural import Neural
from models.trainer import Embeds

MAX_VALUES = 12
AT_ONCE = 4096


class YoutubeDnn(Embeds, Neural, Vectors, Decaying):
    """Predicts a user's next item from the earlier ones and the user's attributes.

    An item's vector is its own plus those of its attributes, so an item with no event has one.
    """

    uses_tables = True

    dim: PositiveInt = 32
    """The length of a vector."""
    hidden: list[PositiveInt] = [128]
    """The widths of the user tower's layers."""
    history: PositiveInt = 20
    """How many earlier items are averaged."""
    negatives: PositiveInt = 256
    """The items that a batch's softmax is sampled from, by their popularity."""
    id_dropout: float = Field(0.1, ge=0, lt=1)
    """How often an item has only its attributes in training, as a new one will."""
    epochs: PositiveInt = 8
    """At most this many passes."""
    embedding_rate: PositiveFloat = 0.1
    """Adagrad's, for the embeddings."""
    embedding_l2: NonNegativeFloat = 0.05
    """The penalty on an embedding, each time that a batch touches it."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        pairs = log.latest()
        user, item = torch.from_numpy(log.user[pairs]), torch.from_numpy(log.item[pairs])
        weight = torch.from_numpy(log.weights(pairs, self.half_life))
        # Positives of one moment, such as a basket, are not each other's history.
        moments = (
            np.flatnonzero((np.diff(log.age[pairs]) != 0) | (np.diff(log.user[pairs]) != 0)) + 1
        )
        after = moments.searchsorted(np.arange(pairs.size), "right")
        earlier = torch.from_numpy(np.append(moments, pairs.size)[after])
        fans = torch.bincount(item, weight, len(log.items))
        chance = fans**0.75 / (fans**0.75).sum()
        cumulative = chance.double().cumsum(0)
        towers = Towers(self, log, fans > 0, threads)

        def queries(users: Tensor, newest: Tensor) -> Tensor:
            """`newest` is the place among the pairs at which each history begins."""
            places = newest[:, None] + torch.arange(self.history)
            held = places.clamp(max=len(user) - 1)
            own = (places == held) & (user[held] == users[:, None])
            return towers.user(users, item[held], own)

        def loss(rows: Tensor, draws: torch.Generator) -> Tensor:
            points = torch.rand(self.negatives, generator=draws, dtype=torch.double)
            drawn = torch.searchsorted(cumulative, points * cumulative[-1])
            query, target = queries(user[rows], earlier[rows]), item[rows]
            vectors = towers.item(torch.cat([target, drawn]), draws)
            own = (query * vectors[: len(rows)]).sum(1) - chance[target].log()
            # Popular items are drawn more often. Subtracting log(chance) makes up for it.
            others = (query @ vectors[len(rows) :].T).float() - chance[drawn].log()
            others = others.masked_fill(target[:, None] == drawn, -torch.inf)
            logits = torch.cat([own[:, None], others], 1)
            return (
                cross_entropy(logits, torch.zeros_like(rows), reduction="none") * weight[rows]
            ).sum()

        facts = self.learn_by_sampling(towers, pairs.size, loss, seed, threads)
        with torch.no_grad():
            everyone, catalogue = (torch.arange(n).split(AT_ONCE) for n in log.shape)
            users = torch.cat([queries(u, torch.searchsorted(user, u)) for u in everyone])
            items = torch.cat([towers.item(part) for part in catalogue])
        recall = self.nearest(log, users.numpy(), items.numpy(), "dot", seed, threads)
        return replace(recall, facts={**recall.facts, **facts})


class Attributes(nn.Module):
    """Places of users or items to the mean vector of their attribute values."""

    def __init__(
        self, options: YoutubeDnn, sides: csr_array, learned: NDArray, threads: int
    ) -> None:
        super().__init__()
        # A value that no positive has would only add its random start.
        trained = np.bincount(sides[learned].indices, minlength=sides.shape[1]) > 0
        size, width = trained.size, int(np.diff(sides.indptr).max(initial=1).clip(1, MAX_VALUES))
        kept = csr_array((trained, np.arange(size), np.arange(size + 1)), (size, size))
        top = top_of_product(sides, kept, width, csr_array(sides.shape), threads)
        shares = top.scores.clip(0)
        self.values = torch.from_numpy(top.places + 1)
        self.shares = torch.from_numpy(shares / shares.sum(1, keepdims=True).clip(1e-9))
        self.table = options.table(size + 1)

    def forward(self, places: Tensor) -> Tensor:
        return (self.table(self.values[places]) * self.shares[places].unsqueeze(-1)).sum(-2)


class Towers(nn.Module):
    def __init__(self, options: YoutubeDnn, log: Log, liked: Tensor, threads: int) -> None:
        super().__init__()
        self.liked, self.id_dropout = liked, options.id_dropout * bool(log.item_sides.nnz)
        self.watched, self.ids = (options.table(len(log.items), spread=0.1) for _ in range(2))
        active = np.unique(log.user[np.isfinite(log.age)])
        self.of_users = Attributes(options, log.user_sides, active, threads)
        self.of_items = Attributes(options, log.item_sides, np.flatnonzero(liked), threads)
        self.mlp = mlp(2 * options.dim, options.hidden, outputs=options.dim)

    def user(self, users: Tensor, history: Tensor, used: Tensor) -> Tensor:
        watched = masked_mean(self.watched(history), used)
        return self.mlp(torch.cat([watched, self.of_users(users)], 1)).float()

    def item(self, items: Tensor, draws: torch.Generator | None = None) -> Tensor:
        own = self.liked[items]
        if self.training:
            own = own & (torch.rand(len(items), generator=draws) >= self.id_dropout)
        return self.ids(items) * own[:, None] + self.of_items(items)
