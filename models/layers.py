"""The layers that networks share: from a ranker's inputs to vectors, and the MLP."""

from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from embeddings.snapshot import Snapshot
from models.encoding import RESERVED
from models.runtime.arrays import places
from models.runtime.encoder import EMPTY, Encoder
from models.trainer import Embeds

CLIP = 6
"""Normalised numbers are held within this many deviations."""
PRETRAINED_SPREAD = 0.1


def field_starts(encoder: Encoder) -> tuple[dict[str, int], int]:
    """Where each field begins in one table of all fields, and that table's rows."""
    *starts, rows = accumulate((field["size"] for field in encoder.fields), initial=0)
    return dict(zip((field["name"] for field in encoder.fields), starts, strict=True)), rows


def slot_offsets(encoder: Encoder) -> Tensor:
    """What to add to each column of `ids`, but for the history's, to reach that table."""
    starts, _ = field_starts(encoder)
    return torch.tensor(
        [starts[f["name"]] for f in encoder.fields for _ in range(f["slots"])]
    ).int()


def history_steps(encoder: Encoder, ids: Tensor) -> Tensor:
    """The history's ids as (batch, length, its fields)."""
    length, width = encoder.history["length"], len(encoder.history["fields"])
    return ids[:, -length * width :].reshape(-1, length, width)


def masked_mean(vectors: Tensor, used: Tensor) -> Tensor:
    """(batch, n, dim) and (batch, n) to (batch, dim); zeros where none is used."""
    shares = used.float() / used.float().sum(1, keepdim=True).clamp(min=1)
    return (vectors * shares.unsqueeze(2)).sum(1)


class Fields(nn.Module):
    """ids (batch, slots) to vectors (batch, count, dim), one for each field.

    A field's several values are averaged. So are the history's steps, as a last field, if `pooled`.
    """

    def __init__(
        self, options: Embeds, encoder: Encoder, dim: int | None = None, pooled: bool = True
    ) -> None:
        super().__init__()
        starts, rows = field_starts(encoder)
        self.encoder, self.offsets, self.table = (
            encoder,
            slot_offsets(encoder),
            options.table(rows, dim),
        )
        self.several = [span for field, span in encoder.spans() if field["slots"] > 1]
        self.singles = len(encoder.fields) - len(self.several)
        self.pooled = pooled and bool(encoder.history["length"])
        self.count = len(encoder.fields) + self.pooled
        self.of_steps = [list(starts).index(name) for name in encoder.history["fields"]]
        self.step_offsets = torch.tensor([starts[n] for n in encoder.history["fields"]]).int()

    def forward(self, ids: Tensor) -> Tensor:
        rows = ids[:, : self.encoder.slots] + self.offsets
        means = [masked_mean(self.table(rows[:, s]), ids[:, s] != EMPTY) for s in self.several]
        means += [masked_mean(*self.history(ids))] if self.pooled else []
        single = self.table(rows[:, : self.singles])
        self.last = torch.cat([single, torch.stack(means, 1)], 1) if means else single
        return self.last

    def history(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Steps (batch, length, dim), each the sum of an item's vectors, and which are used."""
        steps = history_steps(self.encoder, ids)
        used = steps[:, :, 0] != EMPTY
        if not self.training:
            return self.table(steps + self.step_offsets).sum(2) * used.unsqueeze(2), used
        # Most steps are padding, which the optimiser need not go through.
        vectors = self.table(steps[used] + self.step_offsets).sum(1)
        return vectors.new_zeros(*used.shape, vectors.shape[1]).index_put((used,), vectors), used

    def candidate(self, vectors: Tensor) -> Tensor:
        """From this module's result, the row's own item as a step of a history would be."""
        return vectors[:, self.of_steps].sum(1)

    def start_items(self, encoder: Encoder, snapshot: Snapshot, freeze: bool) -> None:
        """Give the items that have a vector its leading principal components."""
        place = places(encoder.values["item"], snapshot.items)
        if (place >= 0).sum() < 2:
            return
        vectors = snapshot.vectors[place >= 0] - snapshot.vectors[place >= 0].mean(0)
        axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, : self.table.weight.shape[1]]
        vectors = vectors @ axes
        rows = torch.from_numpy(field_starts(encoder)[0]["item"] + RESERVED + place[place >= 0])
        scaled = vectors * np.float32(PRETRAINED_SPREAD / (vectors.std() or 1))
        self.table.weight[rows, : axes.shape[1]] = torch.from_numpy(scaled).to(self.table.weight)
        if freeze:
            self.table.freeze(rows)


class Numbers(nn.Module):
    """dense (batch, numbers) to (batch, width): 0 for a missing number, and a flag that says so."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        gaps = [n for n, number in enumerate(encoder.numbers) if number["gaps"]]
        self.gaps = torch.tensor(gaps, dtype=torch.long)
        self.width = len(encoder.numbers) + len(gaps)
        scaled = [(number["mean"], number["scale"]) != (0, 1) for number in encoder.numbers]
        self.limit = torch.where(torch.tensor(scaled, dtype=torch.bool), CLIP, torch.inf)

    def forward(self, dense: Tensor) -> Tensor:
        filled = dense.nan_to_num(0.0).clamp(-self.limit, self.limit)
        return torch.cat([filled, dense.index_select(1, self.gaps).isnan().float()], 1)


class Flat(nn.Module):
    """(dense, ids) to (batch, width): the fields' vectors and the numbers, side by side."""

    def __init__(self, options: Embeds, encoder: Encoder, dim: int | None = None) -> None:
        super().__init__()
        self.fields, self.numbers = Fields(options, encoder, dim), Numbers(encoder)
        self.width = self.fields.count * (dim or options.dim) + self.numbers.width

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        return torch.cat([self.fields(ids).flatten(1), self.numbers(dense)], 1)


def number_groups(encoder: Encoder) -> list[int]:
    """For each number, from 0: whether it is of the user, of the item, of both, or of neither."""
    names = [number["name"] for number in encoder.numbers]
    kinds = [("user" in name, "item" in name) for name in names]
    return [sorted(set(kinds)).index(kind) for kind in kinds]


class Vectors(nn.Module):
    """(dense, ids) to (batch, count, dim), for models that cross fields, and the numbers.

    Each number scales a vector of its own. There are too many to cross one by one, so each of
    their groups is one field: the sum of its vectors.
    """

    def __init__(self, options: Embeds, encoder: Encoder, dim: int | None = None) -> None:
        super().__init__()
        self.fields, self.numbers = Fields(options, encoder, dim), Numbers(encoder)
        groups, self.dim = torch.tensor(number_groups(encoder)), dim or options.dim
        groups = torch.cat([groups, groups[self.numbers.gaps]])
        self.member = (groups[:, None] == groups.unique()).unsqueeze(2)  # (numbers, groups, 1)
        self.scaled = nn.Parameter(torch.zeros(len(groups), 1, self.dim))
        self.count, self.last = self.fields.count + self.member.shape[1], torch.zeros(0)

    def reset(self, generator: torch.Generator) -> None:
        nn.init.uniform_(self.scaled, -0.01, 0.01, generator=generator)

    def forward(self, dense: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        fields, numbers = self.fields(ids), self.numbers(dense)
        if self.numbers.width:
            self.last = grouped = (numbers @ (self.member * self.scaled).flatten(1)).float()
            fields = torch.cat([fields, grouped.reshape(-1, self.member.shape[1], self.dim)], 1)
        return fields, numbers


class Dropout(nn.Module):
    """Dropout that draws from the trainer's generator, not from the global one."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def reset(self, generator: torch.Generator) -> None:
        self.generator = generator

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share):
            return x
        kept = torch.rand(x.shape, generator=self.generator, device=x.device) >= self.share
        return x * kept / (1 - self.share)


def mlp(width: int, hidden: list[int], dropout: float = 0, outputs: int = 1) -> nn.Sequential:
    """ReLU layers and a last linear one: (batch, width) to (batch, outputs)."""
    sizes = [width, *hidden]
    layers = [
        layer
        for before, after in pairwise(sizes)
        for layer in (nn.Linear(before, after), nn.ReLU(inplace=True), Dropout(dropout))
    ]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], outputs))


def bi_interaction(vectors: Tensor) -> Tensor:
    """(batch, fields, dim) to (batch, dim): the sum of all pairs' products, in linear time."""
    return (vectors.sum(1).square() - vectors.square().sum(1)) / 2
