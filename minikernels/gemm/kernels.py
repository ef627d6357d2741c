"""The ladder's kernels: the sizes that each is compiled with, and how to launch it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..runtime import (
    MAX_STATIC_SHARED,
    REGISTERS_PER_SM,
    Device,
    Kernel,
    KernelFolder,
    LaunchError,
    ceil_div,
)
from .presets import Preset

FOLDER = KernelFolder(Path(__file__).parent)
get = FOLDER.get

# The rungs of the ladder, from the lowest to the highest.
SIMPLE = ("naive", "coalesced", "tiled")
THREAD_TILED = (
    "register_blocked",
    "vectorized",
    "double_buffered",
    "warp_tiled",
    "pipelined",
)
TENSOR = ("tensor_core", "hopper")
KERNELS = SIMPLE + THREAD_TILED + TENSOR

DTYPES = ("float32", "float16", "bfloat16")
VECTOR_BYTES = 16  # The most that a thread moves with one instruction.
BOX = 64  # The side of the TMA's boxes in hopper.cu.
ANY_GPU = Device("gpu", "a GPU that can run every rung", 90, 1, 64 * 1024)

# A rung's tile sizes when no preset is given.
TILES = {
    "register_blocked": Preset(128, 128, 16, 8, 8),
    "vectorized": Preset(128, 128, 16, 8, 8),
    "double_buffered": Preset(128, 128, 16, 8, 8),
    "warp_tiled": Preset(128, 128, 16, 8, 8),
    "pipelined": Preset(64, 128, 16, 8, 8),
    "tensor_core": Preset(128, 128, 32, 8, 16),
}
_SINGLE_BUFFERED = ("register_blocked", "vectorized")
_MULTI_STAGE = ("pipelined", "tensor_core")


@dataclass(frozen=True)
class GemmLaunch:
    """A GEMM kernel for matrices of `dtype`, and how to launch it.

    A block computes block_m × block_n of C. `padded` has a letter for each matrix whose
    rows must start at multiples of 16 bytes: "ab" means A and B.
    """

    kernel: Kernel
    dtype: str
    block_m: int
    block_n: int
    block: tuple[int, ...]
    shared_mem: int = 0
    padded: str = ""
    cluster: int = 1

    @property
    def uses_tma(self) -> bool:
        return self.kernel.name in ("hopper", "few_rows")


def vector_length(dtype: str) -> int:
    """How many elements of this type fit in 16 bytes."""
    return 4 if dtype == "float32" else 8


def tensor_arch(dtype: str) -> int:
    """The first architecture whose tensor cores we use for this 16-bit type."""
    return 80 if dtype == "bfloat16" else 75


@cache
def simple(rung: str) -> GemmLaunch:
    """A rung in which each thread computes one element."""
    return GemmLaunch(get(rung), "float32", 32, 32, (32, 32))


@cache
def thread_tiled(
    rung: str, tiles: Preset, stages: int = 2, dtype: str = "float32"
) -> GemmLaunch:
    """A rung in which each thread keeps a tile of sums."""
    macros: dict[str, object] = {
        "BM": tiles.block_m,
        "BN": tiles.block_n,
        "BK": _block_k(rung, tiles),
        "TM": tiles.thread_m,
        "TN": tiles.thread_n,
        "BLOCKS_PER_SM": _blocks_per_sm(tiles),
    }
    if rung in _MULTI_STAGE:
        macros["STAGES"] = stages
    arch = 0
    if rung == "tensor_core":
        arch = tensor_arch(dtype)
        macros["ELEMENT"] = np.dtype(dtype)
    kernel = get(rung, arch=arch, **macros)
    shared = 0 if rung in _SINGLE_BUFFERED else shared_bytes(rung, tiles, stages)
    padded = {"register_blocked": "", "pipelined": "b"}.get(rung, "ab")
    block = (tiles.threads,)
    return GemmLaunch(
        kernel, dtype, tiles.block_m, tiles.block_n, block, shared, padded
    )


@cache
def hopper(
    dtype: str,
    block_m: int = 128,
    block_n: int = 256,
    stages: int = 4,
    cluster: int = 2,
) -> GemmLaunch:
    """The top rung: a producer warp, and a consumer warp for every 16 rows."""
    consumer_warps = block_m // 16
    c_boxes = min(2, block_n // BOX)
    kernel = get(
        "hopper",
        arch=90,
        ELEMENT=np.dtype(dtype),
        BM=block_m,
        BN=block_n,
        STAGES=stages,
        CLUSTER=cluster,
        C_BOXES=c_boxes,
        BAND=16 // cluster,
    )
    # Shared memory holds rows of BOX 16-bit elements, and then the mbarriers.
    rows = stages * (block_m + block_n) + consumer_warps * c_boxes * 16
    shared = rows * BOX * 2 + 1024
    block = (32 * (consumer_warps + 1),)
    return GemmLaunch(kernel, dtype, block_m, block_n, block, shared, "abc", cluster)


def _block_k(rung: str, tiles: Preset) -> int:
    if rung == "tensor_core":  # A fragment is 16 deep.
        return ceil_div(tiles.block_k, 16) * 16
    return tiles.block_k


def _blocks_per_sm(tiles: Preset) -> int:
    """How many blocks must fit an SM. It sets the compiler's budget of registers."""
    registers = tiles.thread_m * tiles.thread_n + 64
    by_registers = REGISTERS_PER_SM // (registers * tiles.threads)
    by_threads = 1024 // tiles.threads
    return max(1, min(by_registers, by_threads, 8))


def shared_bytes(rung: str, tiles: Preset, stages: int = 2) -> int:
    """The shared memory that a block of this rung takes."""
    block_m, block_n = tiles.block_m, tiles.block_n
    block_k = _block_k(rung, tiles)
    if rung == "tensor_core":
        elements = block_m * (block_k + 8) + block_k * (block_n + 8)
        epilogue = tiles.threads * 8 * 4  # Eight floats for each thread.
        return max(stages * elements * 2, epilogue)
    if rung in _SINGLE_BUFFERED:
        stages = 1
    padding = 0 if rung == "register_blocked" else 4
    return stages * block_k * (block_m + padding + block_n) * 4


def unsupported_reason(rung: str, tiles: Preset, device: Device) -> str | None:
    """Why a rung cannot be compiled with these tile sizes, or None if it can."""
    down = tiles.block_m // tiles.thread_m
    across = tiles.block_n // tiles.thread_n
    in_fours = tiles.block_k % 4 == tiles.thread_m % 4 == tiles.thread_n % 4 == 0
    if rung != "register_blocked" and not in_fours:
        return (
            "it moves four elements at a time, "
            "so block_k, thread_m and thread_n must be multiples of 4"
        )
    if rung in ("warp_tiled", "pipelined") and (down % 4 or across % 8):
        return (
            "a warp takes 4 × 8 thread tiles, "
            "so block_m must be a multiple of 4 thread_m, and block_n of 8 thread_n"
        )
    if rung == "pipelined" and tiles.block_k % 8:
        return (
            "it copies A in strips of eight columns, so block_k must be a multiple of 8"
        )
    if rung == "tensor_core" and (down % 8 or across % 4):
        return (
            "a warp takes 8 × 4 thread tiles, "
            "so block_m must be a multiple of 8 thread_m, and block_n of 4 thread_n"
        )
    needed = shared_bytes(rung, tiles)
    limit = MAX_STATIC_SHARED if rung in _SINGLE_BUFFERED else device.shared_memory
    if needed > limit:
        return (
            f"its tiles would take {needed:,} bytes of shared memory, "
            f"and it can have {limit:,}"
        )
    return None


def launch_of(
    rung: str,
    dtype: str = "float16",
    preset: Preset | None = None,
    device: Device = ANY_GPU,
) -> GemmLaunch:
    """How to launch the rung of this name. Raises if it cannot run on `device`.

    The rungs below the tensor cores work in float32, whatever `dtype` is.
    """
    if preset and rung not in TILES:
        raise ValueError(
            f"preset does not apply to {rung}, whose tile sizes are fixed; "
            f"it does to {', '.join(TILES)}"
        )
    if rung in SIMPLE:
        return simple(rung)
    if rung in TENSOR:
        _check_tensor_cores(rung, dtype, device)
    else:
        dtype = "float32"
    if rung == "hopper":
        return hopper(dtype)

    tiles = preset or TILES[rung]
    if reason := unsupported_reason(rung, tiles, device):
        raise ValueError(f"preset {tiles} does not suit {rung}: {reason}")
    stages = 2
    if rung in _MULTI_STAGE and shared_bytes(rung, tiles, 3) <= device.shared_memory:
        stages = 3
    return thread_tiled(rung, tiles, stages, dtype)


def _check_tensor_cores(rung: str, dtype: str, device: Device) -> None:
    if dtype == "float32":
        raise TypeError(
            f"kernel {rung!r} multiplies float16 or bfloat16, "
            "and a and b are float32: convert them first"
        )
    if rung == "hopper" and device.arch != 90:
        raise LaunchError(
            "kernel 'hopper' uses wgmma and TMA, which only an sm_90 GPU such as the "
            f"H100 has, and this device ({device.name}) is sm_{device.arch}: "
            "use 'tensor_core'"
        )
    if device.arch < tensor_arch(dtype):
        raise LaunchError(
            f"kernel 'tensor_core' needs sm_{tensor_arch(dtype)} for {dtype}, "
            f"and this device ({device.name}) is sm_{device.arch}: use 'auto'"
        )


def rung(name: str) -> Kernel:
    """A rung's kernel, for reading: with its usual tile sizes, in its usual type."""
    if name not in KERNELS:
        raise ValueError(f"name must be one of {', '.join(KERNELS)}, not {name!r}")
    return launch_of(name).kernel
