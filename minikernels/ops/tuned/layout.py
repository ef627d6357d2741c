"""Where an array's elements lie in memory, for the tuned kernels' launchers."""

import math
from collections.abc import Sequence

import numpy as np

from ...runtime import Array, ceil_div
from ..rules import INPUT_TYPES, MAX_AXES

PACK_BYTES = 16  # The most that one instruction of a thread can move.
RUN = 8  # The elements that one thread of a strided kernel takes.
TILE_WIDTH = 4 * RUN  # A warp takes a tile this wide from a transposed input.

Axis = tuple[int, list[int]]  # Its size, and each array's stride along it.


def pack_size(*dtypes: np.dtype) -> int:
    """How many elements one vectorized load takes, of the widest of these types."""
    return PACK_BYTES // max(dtype.itemsize for dtype in dtypes)


def broadcast_strides(array: Array, shape: tuple[int, ...]) -> list[int]:
    """The strides that make `array` look as if it had `shape`: 0 where it repeats."""
    strides = [0] * (len(shape) - array.ndim)
    for size, stride in zip(array.shape, array.strides, strict=True):
        strides.append(0 if size == 1 else stride)
    return strides


def merged_axes(shape: tuple[int, ...], arrays: Sequence[Array]) -> list[Axis]:
    """Merges the axes that are contiguous in every array.

    Each axis costs every thread a division. They come in the order of the last array's
    memory, so that the writes to it are coalesced.
    """
    all_strides = [broadcast_strides(array, shape) for array in arrays]
    axes = [
        (size, [strides[axis] for strides in all_strides])
        for axis, size in enumerate(shape)
        if size > 1
    ]
    axes.sort(key=lambda axis: abs(axis[1][-1]), reverse=True)

    merged: list[Axis] = []
    for size, strides in axes:
        # In every array, the outer axis goes on where this one ends.
        if merged and merged[-1][1] == [size * stride for stride in strides]:
            outer_size, _ = merged.pop()
            size *= outer_size
        merged.append((size, strides))
    return merged or [(1, [0] * len(arrays))]


def thread_order(axes: list[Axis]) -> tuple[list[Axis], int]:
    """Puts last the axis on which neighbouring threads differ, and picks the run axis.

    Usually these are one axis. If an input is transposed, runs still follow the
    output's memory, and neighbouring threads follow the input's, so that both use whole
    sectors. Better still, if the length allows it, a warp takes a tile that is a few
    runs wide.
    """
    last = len(axes) - 1
    for operand in (0, 1):
        steps = [abs(strides[operand]) for _, strides in axes]
        denser = [axis for axis in range(last) if 0 < steps[axis] < steps[last]]
        if not denser:
            continue
        *others, (size, strides) = axes
        densest = others.pop(min(denser, key=lambda axis: steps[axis]))
        if size % TILE_WIDTH:
            return [*others, (size, strides), densest], last - 1
        tiles = size // TILE_WIDTH, [TILE_WIDTH * stride for stride in strides]
        return [*others, tiles, densest, (TILE_WIDTH, strides)], last + 1
    return axes, last


def byte_bounds(
    shape: Sequence[int], strides: Sequence[int], itemsize: int
) -> tuple[int, int]:
    """Where an array's bytes start and end, counted from element [0, 0, ...]."""
    if 0 in shape:
        return 0, 0
    spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    low = sum(span for span in spans if span < 0)
    high = sum(span for span in spans if span > 0) + itemsize
    return low, high


def memory_of(array: Array) -> Array:
    """A view of all the bytes from an array's first to its last."""
    low, high = byte_bounds(array.shape, array.strides, array.itemsize)
    if not isinstance(array, np.ndarray):
        return type(array)(high - low, np.uint8, array.data + low)
    # The element with the lowest address is at the far end of a reversed axis.
    lowest = [slice(-1, None) if stride < 0 else slice(1) for stride in array.strides]
    first_bytes = array[*lowest, ...].reshape(1).view(np.uint8)
    return np.lib.stride_tricks.as_strided(first_bytes, (high - low,), (1,))


def describe(a: Array, b: Array, out: Array) -> tuple[bytes, int]:
    """strided.cuh's `struct Layout` for these arrays, and the threads that it needs."""
    axes, run_axis = thread_order(merged_axes(out.shape, (a, b, out)))
    sizes = [size for size, _ in axes]
    unused = [0] * (MAX_AXES - len(axes))
    fields = [len(axes), run_axis, *sizes, *unused]
    for operand, array in enumerate((a, b, out)):
        low, _ = byte_bounds(array.shape, array.strides, array.itemsize)
        strides = [each[operand] for _, each in axes]
        fields += [INPUT_TYPES.index(array.dtype), -low, *strides, *unused]

    sizes[run_axis] = ceil_div(sizes[run_axis], RUN)
    return np.array(fields, np.int64).tobytes(), math.prod(sizes)
