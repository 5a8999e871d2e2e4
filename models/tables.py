"""Embedding tables that update only the rows that a batch touched.

A dense optimiser's step costs as much as the table is large. Here it costs as much as the batch.
Each rule has two forms, which a test holds equal: a loop for the CPU, and tensor code for a GPU.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


@numba.njit(cache=True, fastmath=True)
def _sum_by_row(rows: NDArray, gradients: NDArray, place: NDArray) -> tuple[NDArray, NDArray]:
    """The distinct rows and the sum of each one's gradients. `place` is -1 before and after."""
    touched, sums, count = np.empty_like(rows), np.empty_like(gradients), 0
    for n, row in enumerate(rows):
        if place[row] < 0:
            place[row], touched[count] = count, row
            sums[count] = 0
            count += 1
        total, gradient = sums[place[row]], gradients[n]
        for d in range(total.size):
            total[d] += gradient[d]
    for row in touched[:count]:
        place[row] = -1
    return touched[:count], sums[:count]


@numba.njit(cache=True, fastmath=True)
def _adagrad(
    rows: NDArray, sums: NDArray, weight: NDArray, squares: NDArray, rate: float, l2: float
) -> None:
    for n, row in enumerate(rows):
        w, gradient, square = weight[row], sums[n], np.float32(0)
        for d in range(w.size):
            gradient[d] += np.float32(l2) * w[d]
            square += gradient[d] * gradient[d]
        squares[row] += square / w.size
        step = np.float32(rate / np.sqrt(squares[row]))
        for d in range(w.size):
            w[d] -= step * gradient[d]


@numba.njit(cache=True)
def _ftrl(
    rows: NDArray,
    sums: NDArray,
    weight: NDArray,
    squares: NDArray,
    z: NDArray,
    rate: float,
    penalties: tuple[float, float, float],
) -> None:
    l1, l2, l21 = penalties
    for n, row in enumerate(rows):
        w, length = weight[row], 0.0
        for d in range(w.size):
            gradient, before = sums[n, d], np.sqrt(squares[row, d])
            squares[row, d] += gradient * gradient
            z[row, d] += gradient - (np.sqrt(squares[row, d]) - before) / rate * w[d]
            w[d] = np.sign(z[row, d]) * max(abs(z[row, d]) - l1, 0)
            length += w[d] * w[d]
        kept = max(1 - l21 / np.sqrt(length), 0) if length else 0
        for d in range(w.size):
            w[d] *= -kept / ((1 + np.sqrt(squares[row, d])) / rate + l2)


class Table(nn.Module):
    """Rows of `dim` weights, trained by row-wise Adagrad on the loss summed over the batch."""

    weight: Tensor
    squares: Tensor

    def __init__(self, rows: int, dim: int, rate: float, l2: float = 0, spread: float = 0) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(rows, dim))
        self.rate, self.l2, self.spread = rate, l2, spread
        self.register_buffer("squares", torch.full((rows,), 1e-2))
        self.place = np.full(rows, -1, np.int32)
        self.columns, self.sums = torch.arange(dim), torch.zeros(0)
        self.pending: list[tuple[Tensor, Tensor]] = []

    def reset(self, generator: torch.Generator) -> None:
        self.weight.uniform_(-self.spread, self.spread, generator=generator)

    def freeze(self, rows: Tensor) -> None:
        """Adagrad's step for these rows becomes too small to change a float."""
        self.squares[rows] = 1e36

    def _cells(self, rows: Tensor) -> Tensor:
        return torch.add(self.columns, rows.unsqueeze(-1), alpha=len(self.columns))

    def forward(self, rows: Tensor) -> Tensor:
        if rows.is_cuda:  # There, a look-up by rows is slow for rows as short as these.
            found = self.weight.take(self._cells(rows))
        else:
            found = nn.functional.embedding(rows, self.weight)  # (*rows.shape, dim)
        if self.training:
            self.pending.append((rows, found.requires_grad_()))
        return found

    def step(self) -> None:
        """Apply the gradients of the look-ups since the last step."""
        for rows, found in self.pending:
            if found.grad is None:
                continue
            flat, gradients = rows.reshape(-1), found.grad.reshape(-1, self.weight.shape[1])
            if flat.is_cuda:
                self.step_in_parallel(flat, gradients)
            else:
                self.update(*_sum_by_row(flat.numpy(), gradients.numpy(), self.place))
        self.pending.clear()

    def step_in_parallel(self, rows: Tensor, gradients: Tensor) -> None:
        """All copies of a row work out the same result, so no shape depends on the data."""
        if self.sums.shape != self.weight.shape:
            self.sums = torch.zeros_like(self.weight)
        cells = self._cells(rows)
        sums = self.sums.put_(cells, gradients, accumulate=True).take(cells)
        self.weight.put_(cells, self.updated(rows, cells, self.weight.take(cells), sums))
        self.sums.view(-1).scatter_(0, cells.view(-1), 0)

    def updated(self, rows: Tensor, cells: Tensor, weight: Tensor, sums: Tensor) -> Tensor:
        gradient, rows = sums.add_(weight, alpha=self.l2), rows.long()
        squares = self.squares.take(rows).add_(gradient.square().mean(1))
        self.squares.put_(rows, squares)
        return weight.addcdiv_(gradient, squares.sqrt_().unsqueeze(1), value=-self.rate)

    def update(self, rows: NDArray, sums: NDArray) -> None:
        _adagrad(rows, sums, self.weight.numpy(), self.squares.numpy(), self.rate, self.l2)


class FtrlTable(Table):
    """By FTRL-Proximal (McMahan et al., 2013). L1 zeroes single weights, and L2,1 whole rows."""

    z: Tensor

    def __init__(
        self, rows: int, rate: float, l1: float, l2: float, dim: int = 1, l21: float = 0
    ) -> None:
        super().__init__(rows, dim, rate, l2)
        self.penalties = float(l1), float(l2), float(l21)
        self.squares = torch.zeros(rows, dim)
        self.register_buffer("z", torch.zeros(rows, dim))

    def update(self, rows: NDArray, sums: NDArray) -> None:
        state = self.weight.numpy(), self.squares.numpy(), self.z.numpy()
        _ftrl(rows, sums, *state, self.rate, self.penalties)

    def updated(self, rows: Tensor, cells: Tensor, weight: Tensor, sums: Tensor) -> Tensor:
        (l1, l2, l21), before = self.penalties, self.squares.take(cells)
        self.squares.put_(cells, root := before.addcmul(sums, sums))
        growth = root.sqrt_() - before.sqrt_()
        self.z.put_(
            cells, z := sums.add_(self.z.take(cells)).addcmul_(growth, weight, value=-1 / self.rate)
        )
        shrunk = nn.functional.softshrink(z, l1)
        if l21:
            shrunk *= (1 - l21 / shrunk.norm(dim=1, keepdim=True)).clamp(min=0)
        return shrunk.div_(root.add_(1 + l2 * self.rate)).mul_(-self.rate)
