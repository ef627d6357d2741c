"""This folder's kernels, and the arrays that they take."""

from pathlib import Path
from typing import Any

import numpy as np

from ..runtime import Array, Kernel, KernelFolder, array_of, library_of

FOLDER = KernelFolder(Path(__file__).parent)
KERNELS = ("plain", "gemv", "tensor_core", "hopper", "unpack")
DTYPES = ("float32", "float16", "bfloat16")
MAX_SIDE = 2**22


def get(name: str, dtype: Any = "float32", bits: int = 4, **macros: Any) -> Kernel:
    return FOLDER.get(name, ELEMENT=np.dtype(dtype), BITS=bits, **macros)


def checked_matrix(name: str, value: Any) -> Array:
    if not library_of(value):
        raise TypeError(
            f"{name} must be a NumPy, CuPy or PyTorch array, not a"
            f" {type(value).__name__}"
        )
    matrix = array_of(name, value)
    if matrix.dtype.name not in DTYPES:
        raise TypeError(
            f"{name} must be float32, float16 or bfloat16, not {matrix.dtype.name}"
        )
    if matrix.ndim != 2 or max(matrix.shape) > MAX_SIDE:
        raise ValueError(
            f"{name} must have two dimensions, of at most {MAX_SIDE:,}, but its shape"
            f" is {matrix.shape}"
        )
    return matrix
