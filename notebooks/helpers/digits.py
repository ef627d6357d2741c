"""A network that reads handwritten digits, and 500 digits that it was not trained on.

tools/train_digits.py made both.

The digits come from MNIST, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges
(CC BY-SA 3.0).
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

WEIGHTS = Path(__file__).parents[1] / "data" / "digits.bin"
HELD_OUT = Path(__file__).parents[1] / "data" / "digits.npz"


@dataclass(frozen=True, repr=False)
class Digits:
    """`images` is [500, 784], from 0 for paper to 1 for ink.

    `scores` are PyTorch's outputs for them.
    """

    images: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


def load() -> Digits:
    """The labels run 0, 1, ..., 9, 0, 1, ..."""
    with np.load(HELD_OUT) as file:
        return Digits(
            file["pixels"].astype(np.float32) / 255,
            file["labels"].astype(int),
            file["scores"],
        )
