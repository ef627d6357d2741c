"""Checks of arguments that every topic needs."""

from typing import Any

import numpy as np

from .backend import Array


def dtype_of(dtype: Any) -> np.dtype:
    """NumPy's type for a name, or for a type of NumPy's or PyTorch's."""
    try:
        return np.dtype(str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype)
    except TypeError:
        raise TypeError(f"dtype must be a type such as float32, float16 or bfloat16, not {dtype!r}") from None


def check_writable(name: str, array: Array) -> None:
    """Raises `ValueError` unless each element has memory of its own, which may be written."""
    if not array.size:
        return
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise ValueError(f"{name} is read-only")
    reach = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            raise ValueError(f"the axes of {name} overlap (its strides are {array.strides}), so results could collide")
        reach += stride * (size - 1)


def check_unmasked(name: str, value: object) -> None:
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} must not be a masked array, whose mask would be lost: use its .filled")
