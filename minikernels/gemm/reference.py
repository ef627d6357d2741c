"""What the kernels must compute, and how to compare a result with it."""

import numpy as np

from ..runtime import (
    Array,
    Call,
    asnumpy,
    check_writable,
    library_of,
    view,
    whole_number,
)


def cpu_matmul(
    a: Array, b: Array, *, bias: Array | None = None, relu: bool = False
) -> np.ndarray:
    """relu(a @ b + bias) in float64, whose own rounding is too small to matter."""
    c = asnumpy(a).astype(np.float64) @ asnumpy(b).astype(np.float64)
    if bias is not None:
        c += asnumpy(bias).astype(np.float64)
    return np.maximum(c, 0) if relu else c


def compare_matrices(result: Array, expected: Array) -> float:
    """The largest difference between two elements.

    A NaN on either side makes it infinite, so no tolerance passes.
    """
    ours = asnumpy(result).astype(np.float64)
    theirs = asnumpy(expected).astype(np.float64)
    if ours.shape != theirs.shape:
        raise ValueError(
            f"result has the shape {ours.shape}, and expected {theirs.shape}"
        )
    differ = ours != theirs  # Equal infinities have no difference to subtract.
    largest = float(np.abs(ours[differ] - theirs[differ]).max(initial=0))
    return np.inf if np.isnan(largest) else largest


def random_init(
    array: Array, low: float = -1.0, high: float = 1.0, *, seed: int | None = None
) -> Array:
    """Fills a host or device array with uniform random numbers, and returns it."""
    if not library_of(array):
        raise TypeError(f"array must be an array to fill, not a {type(array).__name__}")
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    with Call(array=array) as call:
        target = view(array)
        if "float" not in target.dtype.name:
            raise TypeError(
                f"array must hold floating-point numbers, not {target.dtype}"
            )
        check_writable("array", target)
        call.assign(target, rng.random(target.shape, np.float32) * (high - low) + low)
    return array
