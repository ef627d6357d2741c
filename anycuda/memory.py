"""The machine's GPUs, and the memory on them."""

from dataclasses import dataclass

from . import devices
from .arrays import Call
from .devices import Device


@dataclass(frozen=True)
class MemoryUsage:
    """Bytes in live arrays, kept for reuse, free on the device, and on it in all."""

    used: int
    cached: int
    free: int
    total: int

    def __str__(self) -> str:
        used, cached, free, total = (
            f"{size / 2**20:,.1f}" for size in vars(self).values()
        )
        return (
            f"{used} MiB in arrays, {cached} MiB cached; {free} of {total} MiB are free"
        )


def gpu_numbered(index: int) -> Device:
    """The GPU of this number."""
    import cupy

    from .gpu import backend as gpu

    devices.check_not_forked()
    count = cupy.cuda.runtime.getDeviceCount()
    if not 0 <= index < count:
        raise ValueError(
            f"there is no GPU {index}: "
            f"this machine's are numbered from 0 to {count - 1}"
        )
    return gpu.describe(index)


def bus_id() -> str:
    """The GPU's name in NVIDIA's tools, whatever CUDA_VISIBLE_DEVICES says."""
    import cupy

    return cupy.cuda.Device(devices.device().index).pci_bus_id


def memory_usage() -> MemoryUsage:
    """The device's memory. On a GPU the pool is CuPy's."""
    device = devices.device()
    if device.kind == "cpu":
        from .cpu.backend import POOL

        used, cached = POOL.usage()
        return MemoryUsage(used, cached, *_host_memory())
    import cupy

    with Call():
        pool = cupy.get_default_memory_pool()
        free, total = cupy.cuda.Device().mem_info
        return MemoryUsage(pool.used_bytes(), pool.free_bytes(), free, total)


def _host_memory() -> tuple[int, int]:
    import psutil

    memory = psutil.virtual_memory()
    return memory.available, memory.total


def clear_cache() -> None:
    """Hands the memory that the pool keeps for reuse back to the device.

    Live arrays stay as they are.
    """
    device = devices.device()
    if device.kind == "cpu":
        from .cpu.backend import POOL

        POOL.trim()
        return
    import cupy

    with Call():
        cupy.get_default_memory_pool().free_all_blocks()
