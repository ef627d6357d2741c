"""Picks argmax's kernel and launch shape, so that a matrix of any shape fills the GPU.

argmax.cu explains teams, splits and folding.
"""

import math

import numpy as np

from ...runtime import Array, Call, address_of, ceil_div
from .. import kernels
from .layout import PACK_BYTES, pack_size

# As in argmax.cu.
THREADS = 256
LOADS_IN_FLIGHT = 4
# A larger team, or another split, must leave each thread this many loads. Otherwise
# merging the results costs more than sharing the work saves.
MIN_LOADS = 8 * LOADS_IN_FLIGHT
# A block of columns writes many partial results, so fewer of those are better.
ROW_BLOCKS_PER_SM = 16
COLUMN_BLOCKS_PER_SM = 4
# Folding shorter columns would write more partial results than it is worth.
MIN_FOLDED_LENGTH = 512


def argmax(call: Call, x: Array, axis: int, out: Array) -> None:
    if x.ndim == 2 and x.flags.f_contiguous and not x.flags.c_contiguous:
        # The rows of a transposed matrix are the columns of the original.
        x = x.T
        axis = 1 - axis
    aligned = address_of(x) % x.itemsize == 0
    x = call.input(x, x.dtype.name) if aligned else call.copy(x)

    length = x.shape[axis]
    width = math.prod(x.shape[axis + 1 :])
    if width == 1:
        _rows(call, x, out, length)
    else:
        _columns(call, x, out, length, width)


def _rows(call: Call, x: Array, out: Array, length: int) -> None:
    pack = pack_size(x.dtype)
    loads = ceil_div(length, pack)
    # Up to a warp, a larger team reads whole sectors and merges by shuffles. Beyond
    # that it needs a barrier.
    team = max(
        _power_of_two(ceil_div(loads, LOADS_IN_FLIGHT), at_most=32),
        _power_of_two(ceil_div(loads, MIN_LOADS), at_most=THREADS),
    )
    blocks = ceil_div(out.size * team, THREADS)
    splits = _splits(call, ROW_BLOCKS_PER_SM, blocks, loads // team)
    partials = _empty_partials(call, splits, out)

    kernel = kernels.get("argmax_rows", x.dtype, pack)
    args = x, out, partials, out.size, length
    kernel((blocks, splits), (team, THREADS // team), args)
    if partials is not None:
        _finish(partials, out)


def _columns(call: Call, x: Array, out: Array, length: int, width: int) -> None:
    aligned = address_of(x) % PACK_BYTES == 0
    pack = pack_size(x.dtype) if aligned else 1
    # This many rows, end to end, are a whole number of packs.
    fold = pack // math.gcd(pack, width)
    is_stack = out.size > width
    if fold > 1 and (is_stack or length < MIN_FOLDED_LENGTH):
        pack = 1
        fold = 1
    left_over = length % fold * width
    length //= fold
    width *= fold
    cols = out.size * fold

    # A whole warp reads side by side, if the matrix is that wide.
    side_by_side = _power_of_two(ceil_div(width, pack), at_most=32)
    team = _power_of_two(ceil_div(length, MIN_LOADS), at_most=THREADS // side_by_side)
    blocks = ceil_div(cols * team, pack * THREADS)
    splits = _splits(call, COLUMN_BLOCKS_PER_SM, blocks, length // team)
    partials = _empty_partials(call, splits * fold, out)

    kernel = kernels.get("argmax_columns", x.dtype, pack)
    args = x, out, partials, cols, length, width, fold, left_over
    kernel((blocks, splits), (THREADS // team, team), args)
    if partials is not None:
        _finish(partials, out)


def _finish(partials: Array, out: Array) -> None:
    team = _power_of_two(ceil_div(len(partials), 2), at_most=THREADS)
    blocks = ceil_div(out.size * team, THREADS)
    args = partials, out, out.size, len(partials)
    kernels.get("argmax_finish")(blocks, (team, THREADS // team), args)


def _splits(call: Call, blocks_per_sm: int, blocks: int, loads_per_thread: int) -> int:
    """How many teams share each result: enough to fill the GPU, if there is work."""
    to_fill_the_gpu = blocks_per_sm * call.device.multiprocessors // blocks
    return max(1, min(to_fill_the_gpu, loads_per_thread // MIN_LOADS))


def _empty_partials(call: Call, count: int, out: Array) -> Array | None:
    return call.empty((count, out.size), np.uint64) if count > 1 else None


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << (at_least - 1).bit_length(), at_most)
