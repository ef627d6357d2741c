"""What the book's kernels and launchers use of `anycuda`, which runs CUDA anywhere.

A launcher asks a `Device` only in order to tune or to time: which GEMM suits it, and
whether it has cuBLAS or CUDA graphs. The folder `include` has the headers that the
book's kernels share.
"""

from pathlib import Path

import numpy as np

from anycuda import include_folders
from anycuda.arrays import (
    Call,
    array_of,
    asarray,
    asnumpy,
    empty,
    empty_beside,
    intercepted,
    interceptor,
    library_of,
    synchronize,
    view,
    zeros,
)
from anycuda.backend import (
    MAX_STATIC_SHARED,
    MAX_THREADS,
    REGISTERS_PER_SM,
    Array,
    Device,
)
from anycuda.cpu.backend import interleaved
from anycuda.devices import backend_of, device, use
from anycuda.errors import KernelError, LaunchError
from anycuda.gpu.shortcuts import Shortcut, signature_of
from anycuda.gpu.vendor import cublas_matmul, tensor_map
from anycuda.kernel import Kernel
from anycuda.launch import address_of, bytes_of, ceil_div
from anycuda.launchers.checks import check_writable, dtype_of, whole_number
from anycuda.launchers.folder import KernelFolder
from anycuda.launchers.outputs import checked_out, overlap
from anycuda.launchers.transfers import empty_pinned, start_download, start_upload
from anycuda.locks import Lock
from anycuda.memory import bus_id, clear_cache, gpu_numbered, memory_usage
from anycuda.source.lenient import NvccWarning
from anycuda.source.signature import bfloat16
from anycuda.timing import Graph, Timer, Timing, measure

from .out_of_memory import room_for

BFLOAT16: np.dtype  # See __getattr__.

__all__ = [
    "BFLOAT16",
    "MAX_STATIC_SHARED",
    "MAX_THREADS",
    "REGISTERS_PER_SM",
    "Array",
    "Call",
    "Device",
    "Graph",
    "Kernel",
    "KernelError",
    "KernelFolder",
    "LaunchError",
    "Lock",
    "NvccWarning",
    "Shortcut",
    "Timer",
    "Timing",
    "address_of",
    "array_of",
    "asarray",
    "asnumpy",
    "backend_of",
    "bus_id",
    "bytes_of",
    "ceil_div",
    "check_writable",
    "checked_out",
    "clear_cache",
    "cublas_matmul",
    "device",
    "dtype_of",
    "empty",
    "empty_beside",
    "empty_pinned",
    "gpu_numbered",
    "intercepted",
    "interceptor",
    "interleaved",
    "library_of",
    "measure",
    "memory_usage",
    "overlap",
    "room_for",
    "signature_of",
    "start_download",
    "start_upload",
    "synchronize",
    "tensor_map",
    "use",
    "view",
    "whole_number",
    "zeros",
]

include_folders.append(Path(__file__).with_name("include"))


def __getattr__(name: str) -> np.dtype:
    """Makes BFLOAT16 when it is first asked for, since that takes half a second."""
    if name != "BFLOAT16":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return bfloat16()
