"""The machine's GPUs, and the memory on them."""

from dataclasses import dataclass

import psutil

from . import devices
from .arrays import Call
from .backend import Device
from .machine import check_not_forked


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
    """The GPU with this index. Raises `ValueError` if the machine has none."""
    import cupy

    from .gpu.backend import gpu_device

    check_not_forked()
    count = cupy.cuda.runtime.getDeviceCount()
    if not 0 <= index < count:
        raise ValueError(
            f"there is no GPU {index}: "
            f"this machine's are numbered from 0 to {count - 1}"
        )
    return gpu_device(index)


def bus_id() -> str:
    """The GPU's PCI bus id, which names it whatever CUDA_VISIBLE_DEVICES says."""
    import cupy

    return cupy.cuda.Device(devices.device().index).pci_bus_id


def memory_usage() -> MemoryUsage:
    """The device's memory. On a GPU the pool is CuPy's."""
    device = devices.device()
    if device.kind == "cpu":
        from .cpu.backend import POOL

        used, cached = POOL.usage()
        host = psutil.virtual_memory()
        return MemoryUsage(used, cached, host.available, host.total)
    import cupy

    with Call():
        pool = cupy.get_default_memory_pool()
        free, total = cupy.cuda.Device().mem_info
        return MemoryUsage(pool.used_bytes(), pool.free_bytes(), free, total)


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
