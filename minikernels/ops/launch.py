"""The three operators: each checks its arguments, and launches a tuned kernel."""

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Array, Call, array_of, dtype_of, library_of, view
from . import rules
from .tuned import elementwise, reduction


def logaddexp2(
    x: Array, y: Array, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """log2(2^x + 2^y), without overflow.

    x and y broadcast, and may be of any two of the 13 real types. The result is float32
    unless `dtype` or `out` makes it float16 or bfloat16.
    """
    with Call(x=x, y=y, out=out) as call:
        x = array_of("x", x)
        y = array_of("y", y)
        target = view(out) if library_of(out) else out
        shape = rules.check_logaddexp2(x, y, target)
        dtype = _result_type(dtype, target)
        result = elementwise.launch(call, "logaddexp2", x, y, target, shape, dtype)
        return call.result(result) if out is None else out


def masked_scale(
    x: Array, mask: Array, scale: float, *, out: Array | None = None
) -> Array:
    """x * mask * scale, in the type of x.

    The mask has the shape of x, and is uint8, int8, float16 or float32.
    """
    with Call(x=x, mask=mask, out=out) as call:
        x = array_of("x", x)
        mask = array_of("mask", mask)
        target = view(out) if library_of(out) else out
        rules.check_masked_scale(x, mask, scale, target)
        result = elementwise.launch(
            call, "masked_scale", x, mask, target, x.shape, x.dtype, scale
        )
        return call.result(result) if out is None else out


def argmax(x: Array, axis: int) -> Array:
    """The int32 index of the largest value along `axis` of a float16 or float32 array.

    As in NumPy, the first of equal values wins, and NaN is larger than everything.
    """
    with Call(x=x) as call:
        x = array_of("x", x)
        axis = rules.check_argmax(x, axis)
        out = call.empty(x.shape[:axis] + x.shape[axis + 1 :], np.int32)
        if out.size:
            reduction.argmax(call, x, axis, out)
        return call.result(out)


def _result_type(dtype: DTypeLike | None, out: Array | None) -> np.dtype:
    if dtype is None:
        return np.dtype(np.float32) if out is None else out.dtype
    wanted = dtype_of(dtype)
    rules.check_type("the result (dtype)", wanted, rules.FLOAT_TYPES)
    if out is not None and out.dtype.name != wanted.name:
        raise TypeError(f"dtype is {wanted.name}, but out holds {out.dtype.name}")
    return wanted
