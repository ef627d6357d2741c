"""The fused GEMVs of gemv.cuh, and their sizes, which were measured on an H200."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...quant import Quantized
from ...runtime import Array, Device, Kernel, ceil_div, device
from .. import kernels
from ..layers import LayerNorm, Linear, Norm

_MOST_SHARED_INPUT = 36 * 1024
_THREADS = 256
_MOST_UNPACKED = 96  # The quantised weights that a thread has registers for.


class Gemv(NamedTuple):
    """A kernel and its launch's size."""

    kernel: Kernel
    blocks: int
    threads: int


class Matrix(NamedTuple):
    """What a kernel is compiled for. `bits` is 0 unless the weights are quantised."""

    k: int
    n: int
    dtype: np.dtype
    bits: int = 0
    group_size: int = 0


def pays_on(device: Device) -> bool:
    return device.kind == "gpu"


def can_take(x: Array, proj: Linear) -> bool:
    """Whether `x` is one row that fits in shared memory, and no load is partial."""
    k, n = proj.weight.shape
    if len(x) > 1 or x.nbytes > _MOST_SHARED_INPUT or k % 16 or n % 16:
        return False
    if not isinstance(proj.weight, Quantized):
        return True
    return k * _lanes_for_codes(n, device()) <= _THREADS * _MOST_UNPACKED


def launch(
    name: str,
    x: Array,
    norm: Norm | None,
    proj: Linear,
    *others: object,
    **macros: int,
) -> None:
    """Launches the kernel of this name. `others` are its arguments after the bias."""
    weight = proj.weight
    k, n = weight.shape
    matrix = Matrix(k, n, weight.dtype)
    weights = weight, None
    if isinstance(weight, Quantized):
        matrix = Matrix(k, n, weight.dtype, weight.bits, weight.group_size)
        weights = weight.packed, weight.ranges
    norm_args: tuple[object, ...] = ()
    if norm:
        shift = norm.bias if isinstance(norm, LayerNorm) else None
        norm_args = norm.gain, shift, norm.epsilon
    gemv = gemv_for(name, matrix, isinstance(norm, LayerNorm), device(), **macros)
    args = (x, *norm_args, *weights, proj.bias, *others)
    gemv.kernel(gemv.blocks, gemv.threads, args)


@cache
def gemv_for(
    name: str, matrix: Matrix, is_layer_norm: bool, device: Device, **macros: int
) -> Gemv:
    k, n, dtype, bits, group_size = matrix
    threads = _THREADS
    if bits:
        lanes = _lanes_for_codes(n, device)
        cluster = 1
        depth = ceil_div(k * bits // 32 * lanes, threads)
        blocks = n // lanes
    else:
        row_bytes = n * dtype.itemsize
        # A layer norm needs the whole of its input in one block.
        has_clusters = device.arch == 90 and not is_layer_norm
        lanes, cluster = _sizes(k, row_bytes, has_clusters, device.multiprocessors)
        if name == "gemv_add" and k * row_bytes < 2**21 and row_bytes % 64 == 0:
            lanes = max(lanes, 4)  # So small a matrix needs few blocks.
        if name == "gemv_qkv" and k <= 1024 and lanes == 2:
            threads = 128
        rows = ceil_div(k // cluster * lanes, threads)
        depth = rows if rows <= 24 else 16  # All of them, if they fit in registers.
        blocks = cluster * row_bytes // (16 * lanes)
    kernel = kernels.get(
        name,
        arch=90 if cluster > 1 else 0,
        ELEMENT=dtype,
        BITS=bits,
        GROUP_SIZE=group_size,
        IN_FEATURES=k,
        OUT_FEATURES=n,
        LAYER_NORM=is_layer_norm,
        LANES=lanes,
        CLUSTER=cluster,
        THREADS=threads,
        DEPTH=depth,
        **macros,
    )
    return Gemv(kernel, blocks, threads)


def _lanes_for_codes(n: int, device: Device) -> int:
    """The fewest columns in a strip that leave no SM with more than one block."""
    lanes = 2
    while lanes < 32 and n % (2 * lanes) == 0 and n > lanes * device.multiprocessors:
        lanes *= 2
    return lanes


def _sizes(k: int, row_bytes: int, has_clusters: bool, sms: int) -> tuple[int, int]:
    """The lanes across a strip, and the blocks in a cluster.

    Wide strips suit the memory, and a cluster splits k to make up the number of blocks.
    A small matrix is better without, since a cluster's barrier takes time.
    """
    size = k * row_bytes
    cluster = 1
    if has_clusters and size >= 2**23 and k % 32 == 0:
        # Strips of 128 bytes, if those are enough for a block on most of the SMs.
        cluster = 4 if size >= 2**25 and row_bytes // 128 < sms // 3 else 2
    fewest_blocks = (0.9 if 2**23 <= size < 2**25 else 0.7) * sms
    lanes = 2
    while (
        lanes < 16
        and row_bytes % (32 * lanes) == 0
        and cluster * row_bytes // (32 * lanes) >= fewest_blocks
    ):
        lanes *= 2
    return lanes, cluster
