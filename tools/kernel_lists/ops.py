"""The kernels of `ops`."""

from minikernels import Kernel
from minikernels.ops.kernels import get
from minikernels.ops.rules import ARGMAX_TYPES, FLOAT_TYPES, MASK_TYPES
from minikernels.ops.tuned.layout import pack_size


def instances() -> list[Kernel]:
    """Every kernel, with every element type at least once."""
    plain = "logaddexp2", "masked_scale", "argmax"
    tuned = "logaddexp2_strided", "masked_scale_strided", "argmax_finish"
    found = [get(name) for name in (*plain, *tuned)]
    for dtype in FLOAT_TYPES:
        found.append(get("logaddexp2_packed", dtype, dtype, dtype, pack_size(dtype)))
    for dtype, mask in zip((*FLOAT_TYPES, FLOAT_TYPES[0]), MASK_TYPES, strict=True):
        pack = pack_size(dtype, mask)
        found.append(get("masked_scale_packed", dtype, mask, dtype, pack))
    for dtype in ARGMAX_TYPES:
        found.append(get("argmax_rows", dtype, pack_size(dtype)))
        found.append(get("argmax_columns", dtype, pack_size(dtype)))
        found.append(get("argmax_columns", dtype, 1))
    return found
