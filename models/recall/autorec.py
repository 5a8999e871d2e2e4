"""AutoRec (Sedhain et al., 2015): an autoencoder of a user's ratings, or of an item's."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from torch import Tensor, nn

from models.layers import Dropout
from models.recall import Recall
from models.recall.log import Log, most_active
from models.recall.lookups import by_scores
from models.recall.neural import Neural
from models.trainer import initialise

AT_ONCE = 512


class AutoRec(Neural):
    """Learns from `events.rating`, or else from the label. Only observed pairs count.

    In a log of positives only, all other pairs count a little, as zeros.
    """

    based: Literal["user", "item"] = "user"
    """Whose vector is encoded: a user's over the items, or an item's over the users."""
    dim: PositiveInt = 200
    """The width of the hidden layer."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """Of the input."""
    unobserved: PositiveFloat = 0.2
    """In a log of positives only: the weight of a pair that is not one."""
    max_items: PositiveInt = 5000
    """It keeps to this many of the most active items."""
    max_users: PositiveInt = 20_000
    """It learns from this many of the most active users. Item-based, it serves only those."""
    epochs: PositiveInt = 60
    """At most this many passes."""
    patience: PositiveInt = 12
    """Stop after this many checks with no gain on the validation pairs. An epoch has three."""
    weight_decay: NonNegativeFloat = 1
    """Decoupled, for all weights."""

    def fit(self, log: Log, seed: int, threads: int) -> Recall:
        users, items = (
            most_active(np.bincount(side), limit)
            for side, limit in ((log.user, self.max_users), (log.item, self.max_items))
        )
        graded = log.rating is not None
        rating = np.ones(log.age.size) if log.rating is None else log.rating
        mean, scale = (rating.mean(), rating.std() or 1) if graded else (0, 1)
        target = (rating - mean) / scale
        target[target == 0] = 1e-6  # A zero stands for a pair that was not observed.
        everything = log.matrix(np.arange(target.size), target)[:, items]

        def oriented(matrix: csr_array) -> csr_array:
            return matrix[users] if self.based == "user" else csr_array(matrix[users].T)

        train, valid = (
            oriented(log.matrix(pairs, target[pairs])[:, items])
            for pairs in self.split(target.size, seed)
        )
        rows, width = train.shape
        encode = nn.Sequential(Dropout(self.dropout), nn.Linear(width, self.dim), nn.Sigmoid())
        decode = nn.Linear(self.dim, width)
        network = nn.Sequential(encode, Centre(), decode)
        generator = initialise(network, seed)
        nn.init.zeros_(decode.weight)
        rest = 0 if graded else self.unobserved

        def loss(batch: Tensor) -> Tensor:
            given = _dense(train, batch.numpy())
            return ((network(given) - given) ** 2 * torch.where(given != 0, 1, rest)).sum()

        def check() -> Tensor:
            total = torch.zeros(())
            for batch in _parts(np.arange(rows)):
                given, held = _dense(train, batch), _dense(valid, batch)
                # Held-out positives stand in for all of a user's, so they weigh as much.
                weight = torch.where(held != 0, train.nnz / max(valid.nnz, 1), rest * (given == 0))
                total += ((network(given) - held) ** 2 * weight).sum()
            return total

        facts = self.optimise(network, rows, loss, check, generator, threads)

        # Either way, a rating is the product of a code and a decoder's row, plus that row's bias.
        inputs = everything if self.based == "user" else oriented(everything)
        with torch.no_grad():
            codes = [
                network[:2](_dense(inputs, part)) for part in _parts(np.arange(inputs.shape[0]))
            ]
            coded = nn.functional.pad(torch.cat(codes), (0, 1), value=1).numpy()
            decoders = torch.cat([decode.weight, decode.bias[:, None]], 1).numpy()
        of_users, of_items = np.zeros((len(log.users), self.dim + 1), np.float32), decoders
        if self.based == "user":
            of_users[:] = coded * (np.diff(everything.indptr) > 0)[:, None]
        else:
            of_users[users], of_items = decoders, coded
        padded = np.zeros((len(log.items), self.dim + 1), np.float32)
        padded[items] = of_items
        return Recall(
            by_scores(
                lambda u: of_users[u] @ of_items.T, np.asarray(of_users.any(1)), items, log.excluded
            ),
            facts=facts
            | {
                "items_left_out": len(log.known_for) - items.size,
                "users_left_out": len(log.users) - users.size,
            },
            rating=lambda u, i: mean + scale * (of_users[u] * padded[i]).sum(1),
        )


class Centre(nn.Module):
    """The decoder's bias could undo this shift, but training is much faster with it."""

    def forward(self, code: Tensor) -> Tensor:
        return code - 0.5


def _dense(matrix: csr_array, rows: NDArray) -> Tensor:
    return torch.from_numpy(matrix[rows].toarray())


def _parts(rows: NDArray) -> list[NDArray]:
    return np.split(rows, range(AT_ONCE, rows.size, AT_ONCE))
