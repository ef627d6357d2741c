"""Launches every kernel but `plain`, on arrays that have passed the checks."""

import numpy as np

from ... import gemm
from ...gemm.tuned.repack import repack
from ...runtime import Array, Call, address_of, ceil_div, tensor_map
from ..kernels import MAX_SIDE
from ..quantized import ALIGNMENT, Quantized
from . import pick

_STRIP_BYTES = 2**26


def multiply(
    kernel: str, call: Call, x: Array, w: Quantized, bias: Array | None, y: Array
) -> None:
    """Launches `gemv`, `tensor_core` or `hopper`, which unpack in registers."""
    m, n = y.shape
    x = _padded(call, x)
    k = x.shape[1]
    # Matrices that are one group, of whatever length, share one compiled kernel.
    group_size = MAX_SIDE if w.group_size >= w.shape[0] else w.group_size
    matrices = x, call.input(w.packed), call.input(w.ranges)
    if kernel == "gemv":
        launch = pick.gemv(min(m, 4), w.dtype, w.bits, group_size, call.device)
    elif kernel == "tensor_core":
        rows = min(m, 16)
        launch = pick.tensor_core(rows, n, k, w.dtype, w.bits, group_size, call.device)
    else:
        launch = pick.hopper(m, n, k, w.dtype, w.bits, group_size, call.device)
        matrices = _tensor_maps(launch, *matrices)
    grid = ceil_div(n, launch.cols) * launch.splits, ceil_div(m, launch.rows)
    args = *matrices, bias, y, m, n, k
    launch.kernel(grid, launch.threads, args, launch.shared_mem)


def _tensor_maps(
    launch: pick.QuantLaunch, x: Array, packed: Array, ranges: Array
) -> tuple[bytes, bytes, bytes]:
    """Describes the arrays to the TMA, as 16-bit elements in boxes 64 wide."""
    n, words = packed.shape
    return (
        tensor_map(address_of(x), x.shape, min(len(x), launch.rows), 64),
        tensor_map(address_of(packed), (n, 2 * words), launch.cols, 64),
        tensor_map(address_of(ranges), (len(ranges), 2 * n), launch.groups, 64),
    )


def _padded(call: Call, x: Array) -> Array:
    """`x`, or a copy: as wide as the padded codes, and aligned for loads of 8."""
    m, k = x.shape
    if k % ALIGNMENT == 0 and (call.backend.address(x) or 0) % 32 == 0:
        return x
    return repack(x, call.empty((m, ALIGNMENT * ceil_div(k, ALIGNMENT)), x.dtype))


def unpack_and_multiply(
    call: Call, x: Array, w: Quantized, bias: Array | None, y: Array
) -> None:
    """Unpacks a strip of columns at a time for a GEMM, whose rows share the cost."""
    k, n = w.shape
    strips = ceil_div(k * n * w.dtype.itemsize, _STRIP_BYTES)
    width = 256 * ceil_div(max(n, 1), 256 * max(strips, 1))
    if width >= n:
        gemm.matmul(x, w.unpack(call, 0, n), bias=bias, out=y)
        return
    # A strip of results is copied into place, which is quickest 16 bytes at a time.
    piece = np.dtype(np.complex128) if y.strides[0] % 16 == 0 else y.dtype
    for start in range(0, n, width):
        strip = w.unpack(call, start, min(width, n - start))
        part = call.empty((len(y), strip.shape[1]), y.dtype)
        strip_bias = None if bias is None else bias[start : start + width]
        gemm.matmul(x, strip, bias=strip_bias, out=part)
        pieces = part.view(piece)
        first = start * y.itemsize // piece.itemsize
        call.assign(y.view(piece)[:, first : first + pieces.shape[1]], pieces)
