"""Picks an elementwise kernel: packed for contiguous arrays, strided for the rest."""

import math

import numpy as np

from ...runtime import Array, Call, address_of, ceil_div, overlap
from .. import kernels
from ..rules import FLOAT_TYPES
from . import layout

THREADS = 256


def launch(
    call: Call,
    operator: str,
    a: Array,
    b: Array,
    out: Array | None,
    shape: tuple[int, ...],
    dtype: np.dtype,
    *scalars: float,
) -> Array:
    """Runs "logaddexp2" or "masked_scale", straight into `out` where that is safe."""
    if 0 in shape:
        return call.empty(shape, dtype)
    packable = True
    if operator == "logaddexp2":
        # A packed kernel for each combination of types would make 507 kernels. The
        # strided kernel converts as it reads.
        packable = a.dtype == b.dtype and a.dtype in FLOAT_TYPES
    a = _readable(call, a)
    b = _readable(call, b)
    direct = out is not None and _usable(call, out) and not _races(out, a, b)
    result: Array = out if direct else call.empty(shape, dtype)

    arrays = a, b, result
    types = a.dtype, b.dtype, result.dtype
    pack = layout.pack_size(*types)
    if packable and all(_is_packed(array, result.size, pack) for array in arrays):
        kernel = kernels.get(f"{operator}_packed", *types, pack)
        blocks = ceil_div(result.size, pack * THREADS)
        kernel(blocks, THREADS, (*arrays, result.size, *scalars))
    else:
        kernel = kernels.get(f"{operator}_strided")
        description, threads = layout.describe(*arrays)
        memories = [layout.memory_of(array) for array in arrays]
        kernel(ceil_div(threads, THREADS), THREADS, (*memories, description, *scalars))

    if out is not None and not direct:
        call.assign(out, result)
    return result


def _usable(call: Call, array: Array) -> bool:
    """Whether a kernel can reach the array as it is."""
    aligned = math.gcd(address_of(array), *array.strides) % array.itemsize == 0
    return call.holds(array) and aligned and array.dtype.isnative


def _readable(call: Call, array: Array) -> Array:
    """The array itself, whatever its strides, or a copy on the device."""
    if _usable(call, array):
        return array
    # Along a broadcast axis, one element is all there is to copy.
    without_repeats = [slice(None) if stride else slice(1) for stride in array.strides]
    return call.copy(array[*without_repeats, ...])


def _races(out: Array, *sources: Array) -> bool:
    """Whether one thread could write what another has yet to read."""
    return any(overlap(out, each) and not _in_place(out, each) for each in sources)


def _in_place(out: Array, source: Array) -> bool:
    """Whether each result replaces the very element that it is made from."""
    strides = layout.broadcast_strides(source, out.shape)
    return (
        address_of(out) == address_of(source)
        and out.itemsize == source.itemsize
        and layout.broadcast_strides(out, out.shape) == strides
    )


def _is_packed(array: Array, size: int, pack: int) -> bool:
    return (
        array.size == size
        and array.flags.c_contiguous
        and address_of(array) % (pack * array.itemsize) == 0
    )
