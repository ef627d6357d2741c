"""This folder's kernels: the sizes that each is compiled with, and how to launch it."""

from functools import cache

import numpy as np

from ..kernels import GemmLaunch, get, tensor_arch, vector_length


@cache
def split_k(
    dtype: str,
    block_m: int,
    lanes: int,
    aligned: bool,
    warps: int = 8,
    unroll: int = 4,
    blocks_per_sm: int = 2,
) -> GemmLaunch:
    """A GEMV, or a few rows of A, on the CUDA cores."""
    kernel = get(
        "split_k",
        ELEMENT=np.dtype(dtype),
        BM=block_m,
        LANES=lanes,
        WARPS=warps,
        UNROLL=unroll,
        ALIGNED=aligned,
        BLOCKS_PER_SM=blocks_per_sm,
    )
    # Loads that start early to be aligned need one lane to spare.
    useful_lanes = lanes if aligned else lanes - 1
    block_n = useful_lanes * vector_length(dtype)
    return GemmLaunch(kernel, dtype, block_m, block_n, (32 * warps,))


@cache
def split_k_tensor_core(
    dtype: str,
    block_m: int,
    block_n: int,
    block_k: int,
    splits: int,
    aligned: bool,
    blocks_per_sm: int = 1,
) -> GemmLaunch:
    """A few dozen rows of A, on the tensor cores."""
    kernel = get(
        "split_k_tensor_core",
        arch=tensor_arch(dtype),
        ELEMENT=np.dtype(dtype),
        BLOCKS_PER_SM=blocks_per_sm,
        BM=block_m,
        BN=block_n,
        BK=block_k,
        SPLITS=splits,
        ALIGNED=aligned,
    )
    tiles = 2 * (block_m * (block_k + 8) + block_k * (block_n + 8))
    partial_sums = 4 * splits * block_m * (block_n + 8)
    warps = splits * block_n // 16
    shared = max(tiles, partial_sums)
    return GemmLaunch(
        kernel, dtype, block_m, block_n, (32 * warps,), shared, padded="a"
    )


@cache
def cpu_gemm(dtype: str) -> GemmLaunch:
    """A GEMM for the CPU device, with one thread in a block.

    A wide strip lets few rows stream B, and the other sizes fill the shared memory.
    """
    block_m, block_n, block_k = 96, 384, 48
    # A tile's sums fill 12 of AVX2's 16 registers, or 24 of Arm's 32.
    tile_m, tile_n = 6, 16
    kernel = get(
        "cpu_gemm",
        ELEMENT=np.dtype(dtype),
        BM=block_m,
        BN=block_n,
        BK=block_k,
        TM=tile_m,
        TN=tile_n,
    )
    shared = 4 * (block_m * block_n + tile_m * block_k + block_k * block_n)
    return GemmLaunch(kernel, dtype, block_m, block_n, (1,), shared)
