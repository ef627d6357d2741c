"""The check of an `out=` argument, for every function that takes one."""

from types import SimpleNamespace

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import library_of, view
from ..backend import Array
from ..launch import address_of
from .checks import check_writable


def checked_out(
    out: object,
    shape: tuple[int, ...],
    dtype: DTypeLike | None = None,
    **apart_from: Array | None,
) -> Array:
    """`out` as a NumPy or CuPy view, if a result of this shape and type can go there.

    `apart_from` names the inputs that a kernel still reads while it writes `out`.
    """
    target = view(out) if library_of(out) else None
    wanted = "" if dtype is None else np.dtype(dtype).name
    if target is None or wanted not in ("", target.dtype.name):
        article = "a" if wanted.startswith(("f", "b")) else "an"
        kind = f"{article} {wanted} array" if wanted else "an array"
        given = type(out).__name__ if target is None else target.dtype.name
        raise TypeError(f"out must be {kind}, not {given}")
    if target.shape != shape:
        raise ValueError(
            f"out must have the shape {shape}, which is the result's shape, not"
            f" {target.shape}"
        )
    check_writable("out", target)
    for name, array in apart_from.items():
        if array is not None and overlap(target, array):
            raise ValueError(
                f"out overlaps {name}, which would be overwritten while it is still"
                " being read"
            )
    return target


def overlap(a: Array, b: Array) -> bool:
    """Whether two arrays have an element's byte in common."""
    return bool(a.size and b.size and np.shares_memory(_outline(a), _outline(b)))


def _outline(array: Array) -> np.ndarray:
    """A NumPy array at the same addresses, even a GPU's. It is never read."""
    interface = {
        "version": 3,
        "data": (address_of(array), True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
