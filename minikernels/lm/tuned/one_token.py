"""The fused GEMVs of gemv.cuh, and their sizes, which were measured on an H200."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...runtime import Device, Kernel, ceil_div
from .. import kernels
from ..checkpoints import Shape

_MOST_SHARED_INPUT = 36 * 1024


@dataclass(frozen=True)
class Plan:
    kernel: Kernel
    blocks: int
    threads: int

    def __call__(self, *args: object) -> None:
        self.kernel(self.blocks, self.threads, args)


@dataclass(frozen=True)
class Plans:
    qkv: Plan
    o: Plan
    up: Plan
    down: Plan


def pays_on(device: Device) -> bool:
    return device.kind == "gpu"


@cache
def plans_for(shape: Shape, dtype: np.dtype, device: Device) -> Plans | None:
    """None for a model that these kernels cannot take."""
    if shape.model_type == "qwen3":  # Its norm needs a whole head in one block.
        return None
    queries = shape.heads * shape.head_dim
    if shape.head_dim % 16 or shape.width % 16 or shape.inner % 16:
        return None
    largest_input = max(4 * shape.width, dtype.itemsize * max(shape.inner, queries))
    if largest_input > _MOST_SHARED_INPUT:
        return None

    def plan(
        name: str, k: int, n: int, layer_norm: bool = False, **macros: int
    ) -> Plan:
        row_bytes = n * dtype.itemsize
        # A layer norm needs the whole of its input in one block.
        has_clusters = device.arch == 90 and not layer_norm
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
            LAYER_NORM=layer_norm,
            LANES=lanes,
            CLUSTER=cluster,
            THREADS=threads,
            DEPTH=rows if rows <= 24 else 16,  # All of them, if they fit in registers.
            **macros,
        )
        return Plan(kernel, cluster * row_bytes // (16 * lanes), threads)

    is_gpt2 = shape.model_type == "gpt2"
    width, inner = shape.width, shape.inner
    outputs = queries + 2 * shape.kv_heads * shape.head_dim
    heads = {
        "HEADS": shape.heads,
        "KV_HEADS": shape.kv_heads,
        "HEAD_DIM": shape.head_dim,
    }
    if is_gpt2:
        up = plan("gemv_gelu", width, inner, True)
    else:
        up = plan("gemv_swiglu", width, 2 * inner)
    return Plans(
        plan("gemv_qkv", width, outputs, is_gpt2, **heads),
        plan("gemv_add", queries, width),
        up,
        plan("gemv_add", inner, width),
    )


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
