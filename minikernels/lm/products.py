"""A layer's product. For one token on a large card it takes microseconds, so the trips to memory are counted."""

from ..gemm import kernels, launch, matmul
from ..gemm.kernels import Plan
from ..runtime import Array, Call, Device

_LANES, _WARPS, _MAX_DEPTH = (2, 4, 8), 16, 6


def linear(x: Array, weight: Array, bias: Array) -> Array:
    """`x @ weight + bias`."""
    with Call(x=x) as call:
        k, n = weight.shape
        plan = one_wave(k, n, x.dtype.name, call.device) if len(x) == 1 else None
        if plan is None:
            return matmul(x, weight, bias=bias)
        y = call.empty((1, n), x.dtype)
        launch.run(call, plan, x, weight, y, bias)
        return y


def one_wave(k: int, n: int, dtype: str, device: Device) -> Plan | None:
    """`gemm`'s skinny kernel, with the narrowest strips that still give no multiprocessor a second block to run."""
    wide = kernels.wide(dtype)
    lanes = next((lanes for lanes in _LANES if n <= lanes * wide * device.multiprocessors), None)
    if device.arch < 90 or n % wide or lanes is None:
        return None
    depth = min(-(-k * lanes // (32 * _WARPS)), _MAX_DEPTH)
    return kernels.skinny(dtype, 1, lanes, aligned=True, warps=_WARPS, depth=depth, blocks=1)
