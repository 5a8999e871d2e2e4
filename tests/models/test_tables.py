"""The sparse optimisers against their papers' formulas, on dense gradients."""

import numpy as np
import pytest
import torch

from models.tables import FtrlTable, Table


def steps(table):
    """Train on random batches with repeated rows, yielding each one's dense gradient."""
    generator = torch.Generator().manual_seed(0)
    for _ in range(6):
        rows = torch.randint(5, (4, 2), generator=generator)
        upstream = torch.randn(4, 2, table.weight.shape[1], generator=generator)
        (table(rows) * upstream).sum().backward()
        table.step()
        yield (
            torch.zeros_like(table.weight)
            .index_add(0, rows.ravel(), upstream.flatten(0, 1))
            .numpy()
        )


def test_row_wise_adagrad():
    table = Table(6, 3, rate=0.1, l2=0.5)
    weight, squares = np.zeros((6, 3)), np.full((6, 1), 0.01)
    for gradient in steps(table):
        gradient = gradient + 0.5 * weight * gradient.any(1, keepdims=True)
        squares += (gradient**2).mean(1, keepdims=True)
        weight -= 0.1 * gradient / np.sqrt(squares)
    np.testing.assert_allclose(table.weight, weight, atol=1e-6)


def test_ftrl_proximal():
    table = FtrlTable(6, rate=0.1, l1=1, l2=2)
    weight, z, n = np.zeros((3, 6, 1))
    for g in steps(table):
        z += g - (np.sqrt(n + g**2) - np.sqrt(n)) / 0.1 * weight
        n += g**2
        weight = np.where(abs(z) <= 1, 0, -(z - np.sign(z)) / ((1 + np.sqrt(n)) / 0.1 + 2))
    np.testing.assert_allclose(table.weight, weight, atol=1e-6)
    assert weight.any()


def test_ftrl_with_a_group_penalty():
    table = FtrlTable(6, rate=0.1, l1=0.5, l2=2, dim=3, l21=2.5)
    weight, z, n = np.zeros((3, 6, 3))
    for g in steps(table):
        z += g - (np.sqrt(n + g**2) - np.sqrt(n)) / 0.1 * weight
        n += g**2
        shrunk = np.sign(z) * (abs(z) - 0.5).clip(0)
        kept = (1 - 2.5 / np.linalg.norm(shrunk, axis=1, keepdims=True).clip(1e-9)).clip(0)
        weight = -shrunk * kept / ((1 + np.sqrt(n)) / 0.1 + 2)
    np.testing.assert_allclose(table.weight, weight, atol=1e-6)
    assert 0 < weight.any(1).sum() < 5


@pytest.mark.parametrize(
    "make",
    [lambda: Table(9, 3, 0.1, 0.2), lambda: FtrlTable(9, 0.1, 0.5, 1, dim=3, l21=0.7)],
    ids=["adagrad", "ftrl"],
)
def test_the_form_for_a_gpu_takes_the_same_steps(make):
    loop, parallel, generator = make(), make(), torch.Generator().manual_seed(0)
    for _ in range(20):
        rows, slopes = (
            torch.randint(8, (12,), generator=generator),
            torch.randn(12, 3, generator=generator),
        )
        (loop(rows) * slopes).sum().backward()
        loop.step()
        parallel.step_in_parallel(rows, slopes)
    assert loop.weight.any()
    torch.testing.assert_close(parallel.state_dict(), loop.state_dict())
