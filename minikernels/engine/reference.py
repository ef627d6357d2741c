"""What the engine must compute, in NumPy."""

from collections.abc import Sequence

import numpy as np

from .weights import Layer


def forward(layers: Sequence[Layer], x: np.ndarray) -> np.ndarray:
    x = x.astype(np.float64)
    for number, layer in enumerate(layers, 1):
        x = x @ layer.weights
        if layer.bias is not None:
            x = x + layer.bias
        if number < len(layers):
            x = np.maximum(x, 0)
    return x
