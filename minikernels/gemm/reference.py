"""What the kernels must compute, and how to compare a result with it."""

import numpy as np

from ..runtime import Array, asnumpy

_ROUNDING = {"float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
_MOST_CHECKED = 300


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


def check_matmul(a: Array, b: Array, c: Array) -> None:
    """Raises unless `c` is `a @ b` to within rounding.

    In a large `c`, only some evenly spaced rows and columns are checked.
    """
    a, b, c = asnumpy(a), asnumpy(b), asnumpy(c)
    rows = _evenly_spaced(c.shape[0])
    cols = _evenly_spaced(c.shape[1])
    got = c[np.ix_(rows, cols)].astype(np.float64)
    expected = cpu_matmul(a[rows], b[:, cols])

    # What is rounded to C's type is the result, or a partial sum of a typical size.
    typical = np.sqrt(np.mean(expected**2))
    from_result = 2 * _ROUNDING[c.dtype.name] * (np.abs(expected) + typical)
    from_sums = 1e-6 * a.shape[1]
    right = np.abs(got - expected) <= from_result + from_sums
    if not right.all():
        i, j = np.argwhere(~right)[0]
        raise ValueError(
            f"kernel is wrong: [{rows[i]}, {cols[j]}] is {got[i, j]:.6g}, "
            f"not {expected[i, j]:.6g}"
        )


def _evenly_spaced(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, _MOST_CHECKED)).astype(int)
