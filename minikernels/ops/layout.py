"""Where an array's elements lie in memory, in the form that strided.cuh reads."""

import math
from collections.abc import Sequence

import numpy as np

from ..runtime import Array
from ..runtime.launch import address_of
from .rules import INPUT_TYPES, MAX_AXES

RUN = 4  # The elements that one thread of a strided kernel takes.


def broadcast_strides(array: Array, shape: tuple[int, ...]) -> list[int]:
    """The strides that make `array` look as if it had `shape`: zero along every axis where it repeats."""
    own = [0 if size == 1 else stride for size, stride in zip(array.shape, array.strides, strict=True)]
    return [0] * (len(shape) - array.ndim) + own


def merged_axes(shape: tuple[int, ...], arrays: Sequence[Array]) -> list[tuple[int, list[int]]]:
    """(size, a stride for each array) for as few axes as will do, since each costs every thread a division.

    The axes come in the order of the last array's memory, so that neighbouring threads write side by side.
    """
    strides = zip(*(broadcast_strides(array, shape) for array in arrays), strict=True)
    axes = [(size, list(steps)) for size, steps in zip(shape, strides, strict=True) if size > 1]
    merged: list[tuple[int, list[int]]] = []
    for size, steps in sorted(axes, key=lambda axis: -abs(axis[1][-1])):
        if merged and merged[-1][1] == [size * step for step in steps]:  # The outer axis goes on where this one ends.
            size *= merged.pop()[0]
        merged.append((size, steps))
    return merged or [(1, [0] * len(arrays))]


def reach(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The first byte that an array uses and the one after its last, counted from its element [0, 0, ...]."""
    if 0 in shape:
        return 0, 0
    spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0) + itemsize


def overlap(a: Array, b: Array) -> bool:
    """Whether the stretches of memory that two arrays reach have a byte in common."""
    a_low, a_high = (address_of(a) + end for end in reach(a.shape, a.strides, a.itemsize))
    b_low, b_high = (address_of(b) + end for end in reach(b.shape, b.strides, b.itemsize))
    return max(a_low, b_low) < min(a_high, b_high)


def memory_of(array: Array) -> Array:
    """The stretch of memory that an array reaches, as contiguous bytes. Nothing is copied."""
    low, high = reach(array.shape, array.strides, array.itemsize)
    if not isinstance(array, np.ndarray):
        return type(array)(high - low, np.uint8, array.data + low)
    lowest = array[(*(slice(-1, None) if stride < 0 else slice(1) for stride in array.strides), ...)]
    return np.lib.stride_tricks.as_strided(lowest.reshape(1).view(np.uint8), (high - low,), (1,))


def describe(a: Array, b: Array, out: Array) -> tuple[bytes, int]:
    """strided.cuh's `struct Layout` for these device arrays, and the number of threads that it needs."""
    axes = merged_axes(out.shape, (a, b, out))
    sizes, unused = [size for size, _ in axes], [0] * (MAX_AXES - len(axes))
    fields = [len(axes), *sizes, *unused]
    for which, array in enumerate((a, b, out)):
        start = -reach(array.shape, array.strides, array.itemsize)[0]
        fields += [INPUT_TYPES.index(array.dtype), start, *(steps[which] for _, steps in axes), *unused]
    return np.array(fields, np.int64).tobytes(), math.prod(sizes[:-1]) * math.ceil(sizes[-1] / RUN)
