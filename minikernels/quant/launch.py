"""`matmul` with quantised weights."""

import numpy as np

from .. import gemm
from ..gemm.tuned.repack import repack
from ..runtime import Array, Call, address_of, array_of, ceil_div, tensor_map
from . import kernels
from .quantized import ALIGNMENT, Quantized
from .tuned import pick

_STRIP_BYTES = 2**26
_MOST_ROWS = 65_535  # A grid's limit.


def matmul(
    x: Array, w: Quantized, *, bias: Array | None = None, kernel: str = "auto"
) -> Array:
    """`x @ w.dequantize() + bias`, in the type of `x` and of `w`. Sums are float32."""
    if not isinstance(w, Quantized):
        raise TypeError(f"w must be what quantize returns, not a {type(w).__name__}")
    if kernel not in ("auto", *kernels.KERNELS):
        raise ValueError(
            f"kernel must be auto or one of {', '.join(kernels.KERNELS)}, not"
            f" {kernel!r}"
        )
    with Call(x=x, bias=bias) as call:
        x, bias = _checked(call, x, w, bias)
        if kernel == "auto":
            kernel = pick.best(len(x), w, call.device)
        if why := pick.objection(kernel, w, call.device):
            raise ValueError(f"kernel {kernel!r} {why}: use 'auto'")
        y = call.empty((len(x), w.shape[1]), w.dtype)
        if kernel == "unpack" or not x.size:
            _in_strips(call, x, w, bias, y)
        elif y.size:
            for start in range(0, len(x), _MOST_ROWS):
                rows = slice(start, start + _MOST_ROWS)
                _in_registers(kernel, call, x[rows], w, bias, y[rows])
        return call.result(y)


def _in_registers(
    kernel: str, call: Call, x: Array, w: Quantized, bias: Array | None, y: Array
) -> None:
    m, n = y.shape
    weights = call.input(w.packed), call.input(w.ranges)
    if kernel == "plain":
        args = x, *weights, bias, y, n, x.shape[1], w.group_size
        kernels.get("plain", w.dtype, w.bits)((n, m), 32, args)
        return
    x = _padded(call, x)
    k = x.shape[1]
    group_size = kernels.MAX_SIDE if w.group_size >= w.shape[0] else w.group_size
    form = w.dtype, w.bits, group_size, call.device
    matrices = x, *weights
    if kernel == "gemv":
        plan = pick.gemv_plan(min(m, 4), *form)
    elif kernel == "tensor_core":
        plan = pick.tensor_plan(min(m, 16), n, k, *form)
    else:
        plan = pick.hopper_plan(m, n, *form)
        matrices = _tensor_maps(plan, *matrices)
    grid = ceil_div(n, plan.cols), ceil_div(m, plan.rows)
    plan.kernel(grid, plan.threads, (*matrices, bias, y, m, n, k), plan.shared_mem)


def _tensor_maps(
    plan: pick.Plan, x: Array, packed: Array, ranges: Array
) -> tuple[bytes, bytes, bytes]:
    """Each as the TMA sees it: 16-bit elements, in boxes that are 64 of them wide."""
    n, words = packed.shape
    return (
        tensor_map(address_of(x), x.shape, plan.rows, 64),
        tensor_map(address_of(packed), (n, 2 * words), plan.cols, 64),
        tensor_map(address_of(ranges), (len(ranges), 2 * n), plan.groups, 64),
    )


def _padded(call: Call, x: Array) -> Array:
    """With as many columns as the codes have, and where a thread can load 8 at once."""
    m, k = x.shape
    if k % ALIGNMENT == 0 and (call.backend.address(x) or 0) % 32 == 0:
        return x
    return repack(x, call.empty((m, ALIGNMENT * ceil_div(k, ALIGNMENT)), x.dtype))


def _in_strips(
    call: Call, x: Array, w: Quantized, bias: Array | None, y: Array
) -> None:
    """Unpacks some columns at a time for a GEMM, whose many rows share the cost."""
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
        gemm.matmul(
            x,
            strip,
            bias=None if bias is None else bias[start : start + width],
            out=part,
        )
        pieces = part.view(piece)
        first = start * y.itemsize // piece.itemsize
        call.assign(y.view(piece)[:, first : first + pieces.shape[1]], pieces)


def _checked(
    call: Call, x: Array, w: Quantized, bias: Array | None
) -> tuple[Array, Array | None]:
    x = kernels.checked_matrix("x", x)
    if x.shape[1] != w.shape[0]:
        raise ValueError(
            f"x must have as many columns as w has rows, but x is {x.shape} and w is"
            f" {w.shape}"
        )
    if x.dtype.name != w.dtype.name:
        raise TypeError(f"x must be {w.dtype}, as w is, not {x.dtype.name}")
    if bias is not None:
        bias = array_of("bias", bias)
        if (bias.shape, bias.dtype.name) != (w.shape[1:], w.dtype.name):
            raise ValueError(
                f"bias must be {w.dtype} of the shape {w.shape[1:]}, not"
                f" {bias.dtype.name} of {bias.shape}"
            )
        bias = call.input(bias, w.dtype)
    return call.input(x, w.dtype), bias
