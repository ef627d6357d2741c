"""Which kernel `auto` means, and with what sizes. They were measured on Hopper GPUs."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...runtime import Device, Kernel, ceil_div
from .. import kernels
from ..quantized import ALIGNMENT, Quantized

# As in tensor_core.cu.
_LOADERS = 4
_STAGES = 3
_MOST_TILES = 7


@dataclass(frozen=True)
class QuantLaunch:
    """A kernel and how to launch it. A block computes `rows` × `cols` of y."""

    kernel: Kernel
    rows: int
    cols: int
    threads: int
    shared_mem: int = 0
    groups: int = 0  # How many groups' ranges a stage of hopper.cu holds.
    splits: int = 1  # How many blocks divide k among them.


def unsupported_reason(kernel: str, w: Quantized, device: Device) -> str | None:
    """Why a kernel cannot multiply by `w` on this device, or None if it can."""
    if kernel in ("plain", "unpack"):
        return None
    if w.group_size % ALIGNMENT and w.group_size < w.shape[0]:
        return f"needs a group_size that is a multiple of 32, not {w.group_size}"
    if kernel != "gemv" and w.dtype == np.float32:
        return "takes float16 or bfloat16, and the arrays are float32"
    if kernel == "tensor_core" and device.arch < _arch_for(w.dtype):
        return f"needs sm_{_arch_for(w.dtype)}, and this device is sm_{device.arch}"
    if kernel == "hopper" and device.arch != 90:
        return f"needs sm_90, and this device is sm_{device.arch}"
    if kernel == "hopper" and w.shape[1] % 4:  # The TMA's rows start at 16 bytes.
        return f"needs a multiple of 4 outputs, not {w.shape[1]}"
    if kernel == "hopper" and w.dtype != np.float16 and w.largest_scale >= 2**35:
        return f"needs scales below 2^35, not {w.largest_scale:.1e}"
    return None


def best_kernel(m: int, w: Quantized, device: Device) -> str:
    """The kernel that `auto` means for `m` rows.

    With many rows, arithmetic sets the time, so it is best to unpack for a GEMM.
    """
    if unsupported_reason("gemv", w, device):
        return "plain" if m <= 4 else "unpack"
    if device.kind == "cpu":  # One kernel for any m, so a row's bits never change.
        return "gemv"
    if unsupported_reason("tensor_core", w, device):
        return "gemv" if m <= 16 else "unpack"
    if not unsupported_reason("hopper", w, device) and _suits_hopper(m, w, device):
        return "hopper"
    return "tensor_core" if m <= 128 else "unpack"


def _suits_hopper(m: int, w: Quantized, device: Device) -> bool:
    """Whether hopper.cu is the fastest kernel for this many rows."""
    k, n = w.shape
    # Where x or y is larger than the weights, unpacking them into memory costs little.
    if m > min(k, n, 4096):
        return False
    # tensor_core.cu has less to do only while one mma takes all the rows. And where its
    # widest blocks just overflow a wave, hopper.cu's still fit.
    sms = device.multiprocessors
    return m > 8 or 16 * _MOST_TILES * sms < n <= 128 * sms


def _arch_for(dtype: np.dtype) -> int:
    return 75 if dtype == np.float16 else 80


@lru_cache(maxsize=1024)
def gemv(
    m: int, dtype: np.dtype, bits: int, group_size: int, device: Device
) -> QuantLaunch:
    """The launch of gemv.cu. On a GPU a warp takes an output."""
    lanes, threads = (1, 32) if device.kind == "cpu" else (32, 128)
    rows = 1 if m == 1 else 4
    kernel = kernels.get(
        "gemv", dtype, bits, GROUP_SIZE=group_size, LANES=lanes, BM=rows
    )
    return QuantLaunch(kernel, rows, threads // lanes, threads)


@lru_cache(maxsize=1024)
def tensor_core(
    m: int, n: int, k: int, dtype: np.dtype, bits: int, group_size: int, device: Device
) -> QuantLaunch:
    """The launch of tensor_core.cu, for up to 16 rows in a block."""
    rows = 1 if m == 1 else 8 * ceil_div(m, 8)
    tiles = min(_MOST_TILES, ceil_div(n, 16 * device.multiprocessors))
    step = math.gcd(group_size, 512 // bits)
    # A narrow block makes up for it with longer stages.
    warps = min(16, (4096 if tiles <= 2 else 2048) // (bits * step))
    is_wide = n > 16 * tiles * device.multiprocessors
    if rows > 1 or is_wide:
        warps = min(warps, 4 if tiles >= 4 else 8)  # More would spill.
    while _shared_bytes(rows, tiles, warps, step, bits) > device.shared_memory:
        warps //= 2
    kernel = kernels.get(
        "tensor_core",
        dtype,
        bits,
        arch=_arch_for(dtype),
        GROUP_SIZE=group_size,
        WHOLE_STAGES=k % (warps * step) == 0,
        X_ROWS=rows,
        BM=max(rows, 8),
        TILES=tiles,
        WARPS=warps,
        PER_LANE=step // 4,
        BLOCKS_PER_SM=2 if rows == 1 and is_wide else 1,
    )
    shared = _shared_bytes(rows, tiles, warps, step, bits)
    if (
        bits == 8
        and rows == 1
        and tiles == _MOST_TILES
        and not is_wide
        and device.arch == 90
    ):
        # Two of these would just fit on an SM, and then others would stand empty.
        shared = max(shared, device.shared_memory // 2)
    return QuantLaunch(
        kernel, max(rows, 8), 16 * tiles, 32 * (warps + _LOADERS), shared
    )


def _shared_bytes(rows: int, tiles: int, warps: int, step: int, bits: int) -> int:
    """The size of `Shared` in tensor_core.cu."""
    cols = 16 * tiles
    codes = cols * (warps + 1) * step * bits // 8
    x = 2 * rows * (warps * step + (32 if step == 32 else 8))
    stage = codes + x + 4 * warps * cols
    return max(_STAGES * stage, 4 * warps * rows * (cols + 4))


@lru_cache(maxsize=1024)
def hopper(
    m: int, n: int, k: int, dtype: np.dtype, bits: int, group_size: int, device: Device
) -> QuantLaunch:
    """The launch of hopper.cu whose waves of blocks take the least time."""
    stage_inputs = 1024 // bits

    def cost(sizes: tuple[int, int, int]) -> float:
        rows, cols, splits = sizes
        blocks = ceil_div(m, rows) * ceil_div(n, cols) * splits
        # Clusters of four leave some SMs unused, since a GPU's do not come in fours.
        sms = device.multiprocessors * (0.9 if splits == 4 else 1)
        waves = math.ceil(blocks / sms)
        inputs = k / splits
        if splits > 1:
            if waves > 1 or rows > 128 or inputs < stage_inputs:
                return math.inf
            inputs += 128 * (1 + splits)  # Adding up takes as long as these would.
        # Unpacking takes as long as 128 more rows would, and loading x as 16 columns.
        return waves * inputs * (rows + 128) * (cols + 16)

    choices = itertools.product((32, 64, 128, 256), (64, 128), (1, 2, 4))
    rows, cols, splits = min(choices, key=cost)
    groups = stage_inputs // math.gcd(stage_inputs, group_size)
    # These fill over half an SM, so that no two blocks share one while others idle.
    weight_stages = 512 // cols
    input_stages = 4 if rows == 256 else 8
    kernel = kernels.get(
        "hopper",
        dtype,
        bits,
        arch=90,
        GROUP_SIZE=group_size,
        GROUPS=groups,
        BM=rows,
        BN=cols,
        SPLITS=splits,
        WEIGHT_STAGES=weight_stages,
        INPUT_STAGES=input_stages,
    )
    # The size of `Shared`: codes and ranges, inputs, and each pipeline's mbarriers.
    shared = weight_stages * cols * (128 + 32) + input_stages * rows * 128 + 2 * 1024
    return QuantLaunch(kernel, rows, cols, 2 * cols + 128, shared, groups, splits)
