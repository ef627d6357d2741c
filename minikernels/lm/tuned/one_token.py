"""The fused GEMVs of gemv.cuh, and their sizes, which were measured on an H200."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...quant import Quantized
from ...runtime import Array, Device, Kernel, ceil_div, device
from .. import kernels
from ..layers import LayerNorm, Linear, Norm

_MOST_SHARED_INPUT = 36 * 1024


@dataclass(frozen=True)
class Gemv:
    """A kernel and its launch's size. Calling it launches it."""

    kernel: Kernel
    blocks: int
    threads: int

    def __call__(self, *args: object) -> None:
        self.kernel(self.blocks, self.threads, args)


def pays_on(device: Device) -> bool:
    return device.kind == "gpu"


def can_take(x: Array, proj: Linear) -> bool:
    """Whether `x` is one row that fits in shared memory, and no load is partial."""
    if len(x) > 1 or isinstance(proj.weight, Quantized):
        return False
    k, n = proj.weight.shape
    return x.nbytes <= _MOST_SHARED_INPUT and k % 16 == 0 and n % 16 == 0


def gemv_for(name: str, proj: Linear, norm: Norm | None = None, **macros: int) -> Gemv:
    """The kernel of this name, for a projection and the norm before it."""
    k, n = proj.weight.shape
    is_layer_norm = isinstance(norm, LayerNorm)
    return sized(name, k, n, proj.weight.dtype, is_layer_norm, device(), **macros)


@cache
def sized(
    name: str,
    k: int,
    n: int,
    dtype: np.dtype,
    is_layer_norm: bool,
    device: Device,
    **macros: int,
) -> Gemv:
    """The kernel of this name, for a matrix of [k, n]."""
    row_bytes = n * dtype.itemsize
    # A layer norm needs the whole of its input in one block.
    has_clusters = device.arch == 90 and not is_layer_norm
    lanes, cluster = _sizes(k, row_bytes, has_clusters, device.multiprocessors)
    if name == "gemv_add" and k * row_bytes < 2**21 and row_bytes % 64 == 0:
        lanes = max(lanes, 4)  # So small a matrix needs few blocks.
    threads = 128 if name == "gemv_qkv" and k <= 1024 and lanes == 2 else 256
    rows = ceil_div(k // cluster * lanes, threads)
    kernel = kernels.get(
        name,
        arch=90 if cluster > 1 else 0,
        ELEMENT=dtype,
        IN_FEATURES=k,
        OUT_FEATURES=n,
        LAYER_NORM=is_layer_norm,
        LANES=lanes,
        CLUSTER=cluster,
        THREADS=threads,
        DEPTH=rows if rows <= 24 else 16,  # All of them, if they fit in registers.
        **macros,
    )
    return Gemv(kernel, cluster * row_bytes // (16 * lanes), threads)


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
