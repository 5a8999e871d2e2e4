"""Embedding tables that update only the rows that a batch touched.

A dense optimiser's step costs as much as the table is large. Here it costs as much as the batch.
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
    l1: float,
    l2: float,
) -> None:
    for n, row in enumerate(rows):
        gradient, before = sums[n, 0], np.sqrt(squares[row])
        squares[row] += gradient * gradient
        z[row] += gradient - (np.sqrt(squares[row]) - before) / rate * weight[row, 0]
        shrunk = np.sign(z[row]) * max(abs(z[row]) - l1, 0)
        weight[row, 0] = -shrunk / ((1 + np.sqrt(squares[row])) / rate + l2)


class Table(nn.Module):
    """Rows of `dim` weights, trained by row-wise Adagrad on the loss summed over the batch."""

    weight: Tensor

    def __init__(self, rows: int, dim: int, rate: float, l2: float = 0, spread: float = 0) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(rows, dim))
        self.rate, self.l2, self.spread = rate, l2, spread
        self.squares = np.full(rows, 1e-2, np.float32)
        self.place = np.full(rows, -1, np.int32)
        self.pending: list[tuple[Tensor, Tensor]] = []

    def reset(self, generator: torch.Generator) -> None:
        self.weight.uniform_(-self.spread, self.spread, generator=generator)

    def forward(self, rows: Tensor) -> Tensor:
        found = nn.functional.embedding(rows, self.weight)  # (*rows.shape, dim)
        if self.training:
            self.pending.append((rows, found.requires_grad_()))
        return found

    def step(self) -> None:
        """Apply the gradients of the look-ups since the last step."""
        for rows, found in self.pending:
            if found.grad is not None:
                gradients = found.grad.reshape(rows.numel(), -1).numpy()
                self.update(*_sum_by_row(rows.reshape(-1).numpy(), gradients, self.place))
        self.pending.clear()

    def update(self, rows: NDArray, sums: NDArray) -> None:
        _adagrad(rows, sums, self.weight.numpy(), self.squares, self.rate, self.l2)


class FtrlTable(Table):
    """One weight a row, by FTRL-Proximal (McMahan et al., 2013). Its L1 gives exact zeros."""

    def __init__(self, rows: int, rate: float, l1: float, l2: float) -> None:
        super().__init__(rows, 1, rate, l2)
        self.l1 = l1
        self.squares[:] = 0
        self.z = np.zeros(rows, np.float32)

    def update(self, rows: NDArray, sums: NDArray) -> None:
        _ftrl(rows, sums, self.weight.numpy(), self.squares, self.z, self.rate, self.l1, self.l2)
