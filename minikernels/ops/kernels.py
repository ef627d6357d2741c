"""The kernels in this folder's .cu files, and in tuned/."""

from pathlib import Path

import numpy as np

from ..runtime import KernelFolder

FOLDER = KernelFolder(Path(__file__).parent)
get = FOLDER.get

PLAIN = "logaddexp2", "masked_scale", "argmax"
PACK_BYTES = 16  # The most that one instruction of a thread can move.


def pack_size(*dtypes: np.dtype) -> int:
    """The elements in a pack, when arrays of these types advance in step."""
    return PACK_BYTES // max(dtype.itemsize for dtype in dtypes)
