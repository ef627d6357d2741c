"""The rules for picking a kernel and its tile sizes, by shape, type and device.

Large tiles reuse more of what they load, but there must be enough of them to keep every
SM busy. The sizes and thresholds come from measurements on Hopper GPUs.
"""

import math
from functools import lru_cache

from ...runtime import Device, LaunchError, ceil_div, interceptor
from .. import kernels
from ..kernels import GemmLaunch, vector_length
from ..presets import Preset
from . import few_rows
from . import kernels as tuned

# A GPU counts as busy when this share of its SMs has a block. Twice as many blocks of
# half the size would be slower.
_BUSY = 0.7

# (block_m, block_n, stages, blocks in a cluster): the time that one such tile takes.
_HOPPER_TILES = {
    (128, 256, 4, 2): 1.0,
    (128, 128, 6, 2): 0.53,
    (64, 128, 8, 1): 0.36,
    (64, 64, 12, 1): 0.25,
}


def for_matmul(
    kernel: str,
    m: int,
    n: int,
    k: int,
    dtype: str,
    preset: Preset | None,
    device: Device,
) -> GemmLaunch | None:
    """What `matmul` runs when it is given this `kernel`. None stands for cuBLAS."""
    if kernel == "auto":
        if preset is None and not _picks_as_gpu(device):
            return tuned.cpu_gemm(dtype)
        sizes = None if preset else few_rows.sizes_for(m, n, k, dtype, device)
        # With a short k, its way of writing C costs more than it saves.
        if sizes and m > 1 and (m <= 16 or k >= 2048):
            return few_rows.launch_of(dtype, sizes, b_is_constant=False)
        return auto(m, n, dtype, preset, device)
    if kernel != "cublas":
        return kernels.launch_of(kernel, dtype, preset, device)
    if preset:
        raise ValueError(
            "preset does not apply to cublas, which picks its own tile sizes"
        )
    if device.kind != "gpu":
        raise LaunchError(
            "kernel 'cublas' is NVIDIA's library, which needs a GPU, "
            f"and this is the {device.name}"
        )
    return None


def for_linear(
    m: int, n: int, k: int, dtype: str, constant_weights: bool, device: Device
) -> GemmLaunch | None:
    """What `linear` runs, or None if `matmul` is as good."""
    if constant_weights:
        sizes = few_rows.sizes_for(m, n, k, dtype, device)
        return few_rows.launch_of(dtype, sizes, b_is_constant=True) if sizes else None
    if dtype == "float32" and device.arch >= 80 and _picks_as_gpu(device):
        return _for_large_batch(m, n, device)
    return None


@lru_cache(maxsize=4096)
def auto(
    m: int, n: int, dtype: str, preset: Preset | None, device: Device
) -> GemmLaunch:
    """What `kernel="auto"` means on a GPU."""
    has_tensor_cores = dtype != "float32" and device.arch >= kernels.tensor_arch(dtype)
    if preset:
        rung = _highest_rung(preset, has_tensor_cores, device)
        return kernels.launch_of(rung, dtype, preset, device)
    if m > 1 and has_tensor_cores:
        return _on_tensor_cores(m, n, dtype, device)

    # Before sm_80 there is no cp.async, so it is better to fetch into registers.
    rung, stages = ("pipelined", 3) if device.arch >= 80 else ("warp_tiled", 2)
    if m > 32 and n > 64 and _waves(m, n, 64, 128, device) >= _BUSY:
        return kernels.thread_tiled(rung, kernels.TILES["pipelined"], stages)
    if m > 8 and _waves(m, n, 32, 32, device) >= 1:
        return kernels.thread_tiled(rung, Preset(32, 32, 32, 4, 4), stages)
    return _split_k(m, n, dtype, device)


def _picks_as_gpu(device: Device) -> bool:
    """Whether to pick a GPU's kernel. The X-ray shows those, though it uses the CPU."""
    return device.kind == "gpu" or interceptor.get() is not None


def _waves(m: int, n: int, block_m: int, block_n: int, device: Device) -> float:
    """How many blocks each SM gets, on average."""
    return ceil_div(m, block_m) * ceil_div(n, block_n) / device.multiprocessors


def _highest_rung(preset: Preset, has_tensor_cores: bool, device: Device) -> str:
    """The highest rung that can take these sizes; failing that, the lowest."""
    rungs = list(kernels.THREAD_TILED)
    if has_tensor_cores:
        rungs.append("tensor_core")
    for rung in reversed(rungs):
        if not kernels.unsupported_reason(rung, preset, device):
            return rung
    return rungs[0]


def _for_large_batch(m: int, n: int, device: Device) -> GemmLaunch | None:
    """Tile sizes for a tall, thin C, or None if it has neither of two common shapes."""
    # A classifier's last layer: one strip of columns is enough.
    if n <= 12 and m >= 16 * device.multiprocessors:
        return tuned.split_k("float32", 16, lanes=4, aligned=n % 4 == 0, unroll=2)
    # Tiles of half the usual width give nearly every SM one block.
    if n >= 64 and _BUSY <= _waves(m, n, 64, 64, device) <= 1:
        return auto(m, n, "float32", Preset(64, 64, 16, 8, 4), device)
    return None


def _split_k(m: int, n: int, dtype: str, device: Device) -> GemmLaunch:
    block_m = 1 if m == 1 else 4
    vector = vector_length(dtype)
    aligned = n % vector == 0

    # The widest strips that keep the SMs busy.
    narrowest = 2 if aligned and m == 1 else 4
    lanes = 16
    while lanes > narrowest and _waves(m, n, block_m, lanes * vector, device) < _BUSY:
        lanes //= 2

    if m > 1:
        return tuned.split_k(dtype, block_m, lanes, aligned)
    if _waves(1, n, 1, lanes * vector, device) >= 2:
        return tuned.split_k(dtype, 1, lanes, aligned, blocks_per_sm=4)
    # There are few blocks, so each keeps more loads in flight.
    return tuned.split_k(dtype, 1, lanes, aligned, warps=16, unroll=6, blocks_per_sm=1)


def _on_tensor_cores(m: int, n: int, dtype: str, device: Device) -> GemmLaunch:
    # If B's rows are not aligned, only split-K can do without a padded copy of it.
    aligned = n % vector_length(dtype) == 0
    if m <= 32 and _waves(m, n, 32, 128, device) >= 1:
        return tuned.split_k_tensor_core(
            dtype, 32, 128, 64, splits=1, aligned=aligned, blocks_per_sm=3
        )
    if device.arch == 90 and (aligned or m > 64):
        return _hopper(m, n, dtype, device)
    for tiles in (kernels.TILES["tensor_core"], Preset(64, 64, 32, 4, 8)):
        is_busy = _waves(m, n, tiles.block_m, tiles.block_n, device) >= _BUSY
        if is_busy and m > tiles.block_m // 2:
            return kernels.launch_of("tensor_core", dtype, tiles, device)
    block_m = 16 if m <= 16 else 32
    return tuned.split_k_tensor_core(dtype, block_m, 32, 384, splits=8, aligned=aligned)


def _hopper(m: int, n: int, dtype: str, device: Device) -> GemmLaunch:
    """The tile size whose waves of blocks take the least time."""

    def time(tile: tuple[int, int, int, int]) -> float:
        block_m, block_n, _, cluster = tile
        waves = cluster * _waves(m, n, cluster * block_m, block_n, device)
        return math.ceil(waves) * _HOPPER_TILES[tile]

    return kernels.hopper(dtype, *min(_HOPPER_TILES, key=time))
