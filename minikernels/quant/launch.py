"""`matmul` with quantised weights."""

from ..gemm.checks import checked_matrix
from ..runtime import Array, Call, array_of
from . import kernels
from .quantized import Quantized
from .tuned import launch as tuned
from .tuned import pick

_MOST_ROWS = 65_535  # The most blocks that a grid can have along y.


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
            kernel = pick.best_kernel(len(x), w, call.device)
        if reason := pick.unsupported_reason(kernel, w, call.device):
            raise ValueError(f"kernel {kernel!r} {reason}: use 'auto'")
        y = call.empty((len(x), w.shape[1]), w.dtype)
        if kernel == "unpack" or not x.size:
            tuned.unpack_and_multiply(call, x, w, bias, y)
        elif y.size:
            for start in range(0, len(x), _MOST_ROWS):
                rows = slice(start, start + _MOST_ROWS)
                if kernel == "plain":
                    _plain(call, x[rows], w, bias, y[rows])
                else:
                    tuned.multiply(kernel, call, x[rows], w, bias, y[rows])
        return call.result(y)


def _plain(call: Call, x: Array, w: Quantized, bias: Array | None, y: Array) -> None:
    m, n = y.shape
    weights = call.input(w.packed), call.input(w.ranges)
    args = x, *weights, bias, y, n, x.shape[1], w.group_size
    kernels.get("plain", w.dtype, w.bits)((n, m), 32, args)


def _checked(
    call: Call, x: Array, w: Quantized, bias: Array | None
) -> tuple[Array, Array | None]:
    """Checks that `x` and `bias` suit `w`, and returns them on the device."""
    x = checked_matrix("x", x, kernels.MAX_SIDE)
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
