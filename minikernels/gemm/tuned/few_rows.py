"""The sizes and the launch of few_rows.cu."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ...runtime import Device, ceil_div
from ..kernels import BOX, GemmLaunch, get

MOST_ROWS = 256
_PIPELINE_BYTES = 220 * 1024  # What the blocks of an SM have between them.
# A GEMM with up to this many bytes of weights is over in a few microseconds, so what
# counts is that it starts early.
_SHORT_BYTES = 2**25


class Sizes(NamedTuple):
    """The macros of few_rows.cu."""

    block_m: int
    block_n: int
    splits: int
    blocks_per_sm: int


@lru_cache(maxsize=4096)
def sizes_for(m: int, n: int, k: int, dtype: str, device: Device) -> Sizes | None:
    """None if the kernel cannot take this product, or another is better."""
    if device.arch != 90 or dtype == "float32" or n % 8 or k % 8:
        return None
    if not 1 <= m <= MOST_ROWS or not n or not k:
        return None
    sms = device.multiprocessors
    block_m = next(rows for rows in (16, 32, 64, 128, 192, 256) if rows >= m)
    # Narrow strips need the fewest splits, but read x the most times.
    block_n = 64 if n <= 64 * sms else 128
    strips = ceil_div(n, block_n)

    # With room for two blocks on an SM, the next GEMM's can start beside this one's.
    # But they then spread unevenly over the SMs, which costs a long GEMM more.
    is_short = m <= 64 and 2 * k * n <= _SHORT_BYTES
    blocks_per_sm = 2 if is_short or (m <= 128 and strips > sms) else 1
    splits = 1
    if k >= 256 and 2 * strips <= (1.5 if is_short else 1) * sms:
        splits = 2
    # Clusters of four leave some SMs unused, since a GPU's do not come in fours.
    if k >= 512 and 4 * strips <= (1.5 if is_short else 0.9) * sms:
        splits = 4

    if m > 192 and (splits == 1 or k < 4096):
        return None  # The tensor cores are the limit, and hopper.cu's tiles suit them.
    return Sizes(block_m, block_n, splits, blocks_per_sm)


@cache
def launch_of(dtype: str, sizes: Sizes, b_is_constant: bool) -> GemmLaunch:
    """`b_is_constant` promises that no running kernel writes B."""
    block_m, block_n, splits, blocks_per_sm = sizes
    stage_bytes = 2 * BOX * (block_m + block_n)
    stages = _PIPELINE_BYTES // blocks_per_sm // stage_bytes
    kernel = get(
        "few_rows",
        arch=90,
        ELEMENT=np.dtype(dtype),
        BM=block_m,
        BN=block_n,
        SPLITS=splits,
        STAGES=stages,
        B_IS_CONSTANT=b_is_constant,
    )
    sum_bytes = 4 * block_m * (block_n + 8)
    mbarriers = 1024
    shared = 1024 * ceil_div(max(stages * stage_bytes, sum_bytes), 1024) + mbarriers
    block = (128 * ceil_div(block_m, 64) + 32,)
    return GemmLaunch(kernel, dtype, block_m, block_n, block, shared, cluster=splits)
