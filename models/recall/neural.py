"""What the channels that are torch networks share."""

import numpy as np
from numpy.typing import NDArray

from models.recall import Channel
from models.trainer import Trainer

HELD_OUT = 0.05
MAX_HELD_OUT = 20_000


class Neural(Trainer, Channel):
    uses_torch = True

    def split(self, examples: int, seed: int) -> tuple[NDArray, NDArray]:
        """Examples to train on, and a few to stop early by. Neither is empty."""
        order = np.random.default_rng(seed).permutation(examples)
        held = min(max(int(examples * HELD_OUT), 1), MAX_HELD_OUT)
        return np.sort(order[min(held, examples - 1) :]), np.sort(order[:held])
