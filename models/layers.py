"""The layers that networks share."""

from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from models.runtime import EMPTY, Encoder
from models.tables import Table

CLIP = 6
"""Normalised numbers are held within this many deviations."""


def slot_offsets(encoder: Encoder) -> tuple[Tensor, int]:
    """What to add to each column of `ids` to reach one table of all fields, and its rows."""
    *starts, rows = accumulate((field["size"] for field in encoder.fields), initial=0)
    widths = torch.tensor([field["slots"] for field in encoder.fields])
    return torch.tensor(starts, dtype=torch.int32).repeat_interleave(widths), rows


class Fields(nn.Module):
    """ids (batch, slots) to vectors (batch, fields, dim). A field's several values are averaged."""

    def __init__(self, encoder: Encoder, dim: int, rate: float, l2: float) -> None:
        super().__init__()
        self.offsets, rows = slot_offsets(encoder)
        self.table = Table(rows, dim, rate, l2, spread=0.01)
        self.several = [span for field, span in encoder.spans() if field["slots"] > 1]
        self.singles = len(encoder.fields) - len(self.several)

    def forward(self, ids: Tensor) -> Tensor:
        rows = ids + self.offsets
        parts = [self.table(rows[:, : self.singles])]
        for span in self.several:
            used = (ids[:, span] != EMPTY).float()
            shares = used / used.sum(1, keepdim=True).clamp(min=1)
            parts.append((self.table(rows[:, span]) * shares.unsqueeze(2)).sum(1, keepdim=True))
        return torch.cat(parts, 1) if self.several else parts[0]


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
        kept = torch.rand(x.shape, generator=self.generator) >= self.share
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
