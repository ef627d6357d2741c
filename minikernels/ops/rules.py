"""What the operators accept.

The checks read only types, shapes and strides, so `npu.aclnn` uses them for phase one.
"""

import sys
from numbers import Integral, Real

import ml_dtypes
import numpy as np

from ..runtime import Array, checked_out, library_of


def dtypes(names: str) -> tuple[np.dtype, ...]:
    return tuple(np.dtype(name) for name in names.split())


FLOAT_TYPES = dtypes("float32 float16 bfloat16")
INTEGER_TYPES = dtypes("uint8 int8 uint16 int16 uint32 int32 uint64 int64")
INPUT_TYPES = (*FLOAT_TYPES, np.dtype("float64"), *INTEGER_TYPES, np.dtype("bool"))
MASK_TYPES = dtypes("uint8 int8 float16 float32")
ARGMAX_TYPES = dtypes("float32 float16")

MAX_BROADCAST_RANK = 8  # The manual's limit for LogAddExp2.
MAX_AXES = 32  # What tuned/strided.cuh has room for. MaskedScale has no other limit.
MAX_ARGMAX_LENGTH = 2**31  # The last index must fit an int32.


def check_logaddexp2(x: Array, y: Array, out: Array) -> tuple[int, ...]:
    """Checks types, ranks, broadcasting and `out`, and returns the result's shape."""
    check_type("x", x.dtype, INPUT_TYPES)
    check_type("y", y.dtype, INPUT_TYPES)
    if library_of(out):
        check_type("out", out.dtype, FLOAT_TYPES)
    _check_ranks(MAX_BROADCAST_RANK, x=x, y=y, out=out)
    try:
        shape = x.shape if x.shape == y.shape else np.broadcast_shapes(x.shape, y.shape)
    except ValueError:
        raise ValueError(
            f"x of shape {x.shape} and y of shape {y.shape} do not broadcast together"
        ) from None
    if out is not None:
        checked_out(out, shape)
    return shape


def check_masked_scale(x: Array, mask: Array, scale: float, out: Array) -> None:
    check_masked_scale_types(x.dtype, mask.dtype, scale)
    if library_of(out):
        check_type("out", out.dtype, FLOAT_TYPES)
        if out.dtype.name != x.dtype.name:
            raise TypeError(
                f"out must have the type of x, {x.dtype.name}, not {out.dtype.name}"
            )
    _check_ranks(MAX_AXES, x=x, mask=mask, out=out)
    if mask.shape != x.shape:
        raise ValueError(
            f"mask must have the shape of x, {x.shape}, not {mask.shape}:"
            " it is not broadcast"
        )
    if out is not None:
        checked_out(out, x.shape)


def check_argmax(x: Array, axis: int) -> int:
    """Checks the type and the axis, and returns the axis counted from the front."""
    check_type("x", x.dtype, ARGMAX_TYPES)
    if not isinstance(axis, Integral) or isinstance(axis, bool):
        raise TypeError(f"axis must be a whole number, not {axis!r}")
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"axis {axis} is out of range for x of shape {x.shape}")
    if x.shape[axis] == 0:
        raise ValueError(f"axis {axis} of x is empty, so it has no largest value")
    if x.shape[axis] > MAX_ARGMAX_LENGTH:
        raise ValueError(
            f"axis {axis} of x has {x.shape[axis]:,} values,"
            f" and int32 can index {MAX_ARGMAX_LENGTH:,}"
        )
    return int(axis) % x.ndim


def check_masked_scale_types(x: np.dtype, mask: np.dtype, scale: float) -> None:
    check_type("x", x, FLOAT_TYPES)
    check_type("mask", mask, MASK_TYPES)
    if not is_number(scale):
        raise TypeError(
            "scale must be one real number that a float can hold,"
            f" not this {type(scale).__name__}"
        )


def check_type(name: str, dtype: np.dtype, allowed: tuple[np.dtype, ...]) -> None:
    native = dtype if dtype.isnative else dtype.newbyteorder()
    if native not in allowed:
        names = ", ".join(each.name for each in allowed)
        raise TypeError(f"the type of {name} must be one of {names}, not {dtype}")


def is_number(value: object) -> bool:
    """Whether `value` is one real number that a float can hold."""
    if isinstance(value, int):
        return abs(value) <= sys.float_info.max
    return isinstance(value, Real | ml_dtypes.bfloat16)


def _check_ranks(limit: int, **arrays: Array) -> None:
    for name, array in arrays.items():
        if getattr(array, "ndim", 0) > limit:
            raise ValueError(
                f"{name} has {array.ndim} dimensions,"
                f" and the highest rank allowed is {limit}"
            )
