"""Which device runs a kernel, and why."""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from .backend import Backend, Device
from .machine import check_not_forked, cores, driver_version, gpu_advice

_chosen: ContextVar[Device | None] = ContextVar("device", default=None)


@cache
def cpu(reason: str = "it was asked for") -> Device:
    """The CPU device, which looks like the same small GPU on every machine.

    So X-ray reports agree everywhere. It has the features of sm_80 and as much shared
    memory as any GPU, so it refuses only what every GPU would.
    """
    return Device(
        kind="cpu",
        name=f"{platform.machine()} CPU, {cores()} cores",
        arch=80,
        multiprocessors=4,
        shared_memory=227 * 1024,
        reason=reason,
    )


def device() -> Device:
    """The device that runs kernels on NumPy arrays: a GPU that works, or the CPU."""
    if chosen := _chosen.get():
        return chosen
    return _find(os.environ.get("MINIKERNELS_DEVICE", "").strip().lower())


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


def was_chosen() -> bool:
    """Whether this is inside a `use` block."""
    return _chosen.get() is not None


def backend_of(device: Device) -> Backend:
    """A device's back end. It is imported on first use, since the GPU's needs CuPy."""
    if device.kind == "gpu":
        from .gpu.backend import GpuBackend

        return GpuBackend(device)
    from .cpu.backend import CpuBackend

    return CpuBackend()


@cache
def _find(wanted: str) -> Device:
    if wanted not in ("", "cpu", "gpu"):
        raise ValueError(f"MINIKERNELS_DEVICE must be cpu or gpu, not {wanted!r}")
    if wanted == "cpu":
        return cpu()
    check_not_forked()
    has_gpu = driver_version() is not None
    problem = "no NVIDIA GPU was found"
    if has_gpu:
        try:
            from .gpu.backend import first_working_device

            return first_working_device()
        # CuPy, NVRTC and the driver each fail in ways of their own.
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).strip()}"
            problem = f"there is an NVIDIA GPU, but it cannot be used ({cause})"
    if wanted == "gpu":
        raise RuntimeError(f"The GPU was asked for, and {problem}. {gpu_advice()}")
    if has_gpu:
        notice = f"Every kernel runs on the CPU: {problem}.\n{gpu_advice()}"
        print(notice, file=sys.stderr)
    return cpu(problem)
