"""The kernels in this folder's .cu files, and in tuned/."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Kernel, KernelFolder

FOLDER = KernelFolder(Path(__file__).parent)
KERNELS = ("plain", "gemv", "tensor_core", "hopper", "unpack")
MAX_SIDE = 2**22


def get(
    name: str,
    dtype: DTypeLike = "float32",
    bits: int = 4,
    arch: int = 0,
    **macros: object,
) -> Kernel:
    """A kernel for inputs of `dtype` and for codes of this many `bits`."""
    return FOLDER.get(name, arch=arch, ELEMENT=np.dtype(dtype), BITS=bits, **macros)
