"""NVIDIA's libraries on the host: tensor maps for Hopper's TMA, and cuBLAS.

Each function imports what it needs, so that a machine with no GPU can import this.
"""

import ctypes
import math
import threading
from functools import cache, lru_cache
from typing import Any

from ..backend import Array
from ..errors import KernelError

_CUBLAS_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}
_COMPUTE_32F = 68  # Sums in float32, and no TF32.
_DEFAULT_ALGORITHM = -1
_NOT_TRANSPOSED = 0
_WORKSPACE_BYTES = 32 << 20  # What the manual recommends for an H100.


@lru_cache(maxsize=1024)
def tensor_map(
    address: int,
    shape: tuple[int, ...],
    box_rows: int,
    box_cols: int,
    box_matrices: int = 1,
) -> bytes:
    """The TMA's description of a contiguous 16-bit matrix, or of a stack of them.

    A matrix moves in boxes, with the 128-byte swizzle.
    """
    from cuda.bindings import driver

    from .backend import checked

    sizes = shape[::-1]  # The driver lists the axes from the last.
    strides = [2 * math.prod(sizes[:axis]) for axis in range(1, len(sizes))]
    box = (box_cols, box_rows, box_matrices)[: len(sizes)]
    result = driver.cuTensorMapEncodeTiled(
        driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT16,
        len(sizes),
        address,
        [driver.cuuint64_t(size) for size in sizes],
        [driver.cuuint64_t(stride) for stride in strides],
        [driver.cuuint32_t(size) for size in box],
        [driver.cuuint32_t(1)] * len(sizes),
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    described = checked(result, "describing a matrix to the TMA")
    return ctypes.string_at(described.getPtr(), 128)


@cache
def _cublas() -> ctypes.CDLL:
    """The library itself, since CuPy's wrapper refuses to work during a capture."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_cublas(), function)(*arguments):
        raise KernelError(f"{function} failed with status {status}")


@cache
def _handle(gpu: int, thread: int) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _call("cublasCreate_v2", ctypes.byref(handle))
    return handle


def cublas_version() -> str:
    parts = [ctypes.c_int() for _ in range(3)]
    for which, part in enumerate(parts):
        _call("cublasGetProperty", which, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


def _operand(matrix: Array) -> tuple[ctypes.c_void_p, int, int]:
    """A matrix as cuBLAS takes it: address, type and leading dimension."""
    kind = _CUBLAS_TYPES[matrix.dtype.name]
    return ctypes.c_void_p(matrix.data.ptr), kind, matrix.shape[1]


def cublas_matmul(a: Array, b: Array, c: Array) -> None:
    """c = a @ b for contiguous matrices, on the current stream."""
    import cupy

    m, k = a.shape
    n = b.shape[1]
    handle = _handle(a.device.id, threading.get_ident())
    stream = ctypes.c_void_p(cupy.cuda.get_current_stream().ptr)
    _call("cublasSetStream_v2", handle, stream)
    workspace = cupy.empty(_WORKSPACE_BYTES, "uint8")
    address = ctypes.c_void_p(workspace.data.ptr)
    _call("cublasSetWorkspace_v2", handle, address, ctypes.c_size_t(_WORKSPACE_BYTES))
    alpha = ctypes.byref(ctypes.c_float(1))
    beta = ctypes.byref(ctypes.c_float(0))
    # cuBLAS stores matrices by columns, so it sees ours transposed, and is asked for
    # B' A' = C'.
    shape = (_NOT_TRANSPOSED, _NOT_TRANSPOSED, n, m, k)
    formula = (alpha, *_operand(b), *_operand(a), beta, *_operand(c))
    _call("cublasGemmEx", handle, *shape, *formula, _COMPUTE_32F, _DEFAULT_ALGORITHM)
