"""Which device runs a kernel, and why."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache


@dataclass(frozen=True)
class Device:
    """`arch` is the compute capability as one number (75 for sm_75); `shared_memory` is the most bytes a block gets."""

    kind: str
    name: str
    arch: int
    multiprocessors: int
    shared_memory: int
    index: int = 0
    reason: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return f"<{self.kind} device: {self.name}>"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def cpu(reason: str = "it was asked for") -> Device:
    """Launchers see the same small card on every machine, so X-ray reports agree everywhere.

    It has the features of sm_80 and as much shared memory as any card, so it refuses only what every card would.
    """
    return Device("cpu", f"{platform.machine()} CPU, {cores()} cores", 80, 4, 227 * 1024, reason=reason)


_chosen: ContextVar[Device | None] = ContextVar("device", default=None)


def device() -> Device:
    """The device that runs kernels on NumPy arrays: the GPU if there is one that works, or else the CPU."""
    return _chosen.get() or _find(os.environ.get("MINIKERNELS_DEVICE", "").strip().lower())


@contextmanager
def use(kind: str | Device) -> Iterator[Device]:
    """Makes "cpu" or "gpu" the device inside a `with` block."""
    if not isinstance(kind, Device) and kind not in ("cpu", "gpu"):
        raise ValueError(f"kind must be 'cpu' or 'gpu', not {kind!r}")
    token = _chosen.set(kind if isinstance(kind, Device) else _find(kind))
    try:
        yield device()
    finally:
        _chosen.reset(token)


def driver_version() -> int | None:
    """The major CUDA version of the NVIDIA driver, if there is one and it sees a card. Needs no package."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    cards, version = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(cards)) or not cards.value:
        return None
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def gpu_advice() -> str:
    """What to do to get the GPU."""
    version = driver_version()
    if version is None:
        return "To use a GPU, run on Linux or Windows with an NVIDIA card and its driver, or in a hosted notebook."
    if version < 12:
        return f"The NVIDIA driver is for CUDA {version}; update it to one for CUDA 12 or later."
    return f'To use the card, run this in the project\'s folder: python -m pip install ".[cuda{min(version, 13)}]"'


@cache
def _find(wanted: str) -> Device:
    if wanted not in ("", "cpu", "gpu"):
        raise ValueError(f"MINIKERNELS_DEVICE must be cpu or gpu, not {wanted!r}")
    if wanted == "cpu":
        return cpu()
    has_card = driver_version() is not None
    problem = "no NVIDIA card was found"
    if has_card:
        try:
            from . import gpu

            return gpu.first_working_device()
        except Exception as error:  # CuPy, NVRTC and the driver each fail in ways of their own.
            problem = f"there is an NVIDIA card, but it cannot be used ({type(error).__name__}: {str(error).strip()})"
    if wanted == "gpu":
        raise RuntimeError(f"The GPU was asked for, and {problem}. {gpu_advice()}")
    if has_card:
        print(f"minikernels runs on the CPU: {problem}.\n{gpu_advice()}", file=sys.stderr)
    return cpu(problem)
