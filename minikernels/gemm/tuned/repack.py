"""Launches repack.cu, which pads a matrix's rows or converts its type."""

from ...runtime import Array, ceil_div
from ..kernels import get

_THREADS = 256
_ELEMENTS_PER_BLOCK = 1024


def repack(
    source: Array, target: Array, bias: Array | None = None, relu: bool = False
) -> Array:
    """Copies each row of `source`, cut short or padded with zeros. Returns `target`."""
    rows, cols = target.shape
    # A block is as wide as a row, rounded up to a power of two, or 256 at most.
    log_width = min(cols - 1, _THREADS - 1).bit_length()
    width = 2**log_width
    blocks = ceil_div(rows, _ELEMENTS_PER_BLOCK // width) * ceil_div(cols, width)
    args = source, target, rows, source.shape[1], cols, log_width, bias, relu
    get("repack", FROM=source.dtype, TO=target.dtype)(blocks, _THREADS, args)
    return target
