"""What the channels that are torch networks share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.recall import Channel
from models.trainer import Trainer, initialise

HELD_OUT = 0.05
MAX_HELD_OUT = 20_000


class Neural(Trainer, Channel):
    uses_torch = True

    def split(self, examples: int, seed: int) -> tuple[NDArray, NDArray]:
        """Examples to train on, and a few to stop early by. Neither is empty."""
        order = np.random.default_rng(seed).permutation(examples)
        held = min(max(int(examples * HELD_OUT), 1), MAX_HELD_OUT)
        return np.sort(order[min(held, examples - 1) :]), np.sort(order[:held])

    def learn_by_sampling(
        self,
        network: nn.Module,
        examples: int,
        loss: Callable[[Tensor, torch.Generator], Tensor],
        seed: int,
        threads: int,
    ) -> dict[str, Any]:
        """`loss` takes examples and the source of their negatives. Every check draws the same."""
        train, valid = map(torch.from_numpy, self.split(examples, seed))
        generator = initialise(network, seed)
        return self.optimise(
            network,
            len(train),
            lambda rows: loss(train[rows], generator),
            lambda: loss(valid, torch.Generator().manual_seed(seed)),
            generator,
            threads,
        )
