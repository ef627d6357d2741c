"""Picks a kernel and its tile sizes for a shape, a type and a card."""

from functools import lru_cache

from ..runtime import Device
from . import kernels
from .kernels import Plan
from .presets import Preset


@lru_cache(maxsize=4096)
def choose(m: int, n: int, k: int, dtype: str, preset: Preset | None, device: Device) -> Plan:
    on_tensor_cores = dtype != "float32" and device.arch >= kernels.tensor_arch(dtype)
    if preset:
        rungs = ["tensor_core"] * on_tensor_cores + list(reversed(kernels.PATCHED))
        rung = next((rung for rung in rungs if not kernels.objection(rung, preset, device)), rungs[-1])
        return kernels.plan_of(rung, dtype, preset, device)
    aligned = n % (4 if dtype == "float32" else 8) == 0
    if m <= 32:
        if on_tensor_cores and m > 1:
            return kernels.skinny_tensor(dtype, 32, 32, 256, 4, aligned)
        return kernels.skinny(dtype, 1 if m == 1 else 4, 4, aligned)
    return kernels.plan_of("tensor_core" if on_tensor_cores else "warp_tiled", dtype, None, device)
