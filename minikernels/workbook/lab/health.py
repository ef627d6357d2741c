"""What `minikernels doctor` checks: architecture, memory, speed and precision."""

import subprocess
from collections.abc import Callable

import numpy as np

from ... import gemm
from ...runtime import KernelError, bus_id, device, memory_usage

_TENSOR_CORE_ARCH = 75
_LOW_MEMORY = 2**30
_TOLERANCE = 1e-4


def architecture() -> str:
    arch = device().arch
    if device().kind == "cpu":
        return f"kernels are compiled for this CPU, and see a virtual sm_{arch} GPU"
    words = f"kernels are compiled for this GPU (sm_{arch}) at their first launch"
    if arch < _TENSOR_CORE_ARCH:
        words += f"; the tensor-core kernels need sm_{_TENSOR_CORE_ARCH}"
    return words


def memory() -> str:
    usage = memory_usage()
    words = f"{usage.free / 2**30:.1f} of {usage.total / 2**30:.1f} GiB are free"
    if usage.free < _LOW_MEMORY:
        words += ", which is little: use small batches, or close other programs"
    return words


def speed() -> str:
    if device().kind == "cpu":
        return "the CPU device gives a GPU's results, but says nothing of its speed"
    try:
        state = _nvidia_smi("--query-gpu=pstate").strip()
        processes = set(_nvidia_smi("--query-compute-apps=pid").split())
    except (OSError, subprocess.SubprocessError):
        return "nvidia-smi did not answer, so the GPU's state and users are unknown"
    others = max(len(processes) - 1, 0)  # One of them is this process.
    return speed_in_words(state, others)


def _nvidia_smi(query: str) -> str:
    command = ["nvidia-smi", f"--id={bus_id()}", "--format=csv,noheader", query]
    return subprocess.check_output(
        command, stderr=subprocess.DEVNULL, text=True, timeout=20
    )


def speed_in_words(state: str, others: int) -> str:
    clock = "full speed"
    if state != "P0":
        clock = "P0 is full speed; an idle GPU slows down, so warm up before timing"
    users = "no other program is using it"
    if others:
        users = f"other programs on it: {others}, so times will vary"
    return f"the GPU is in state {state} ({clock}); {users}"


def precision() -> str:
    a = gemm.random_init(np.empty((64, 64), np.float32), seed=0)
    b = gemm.random_init(np.empty((64, 64), np.float32), seed=1)
    error = gemm.compare_matrices(gemm.matmul(a, b), gemm.cpu_matmul(a, b))
    if error > _TOLERANCE:
        raise KernelError(f"a float32 matmul is off by {error:.1e}")
    return f"a float32 matmul is within {error:.0e} of the float64 one"


CHECKS: dict[str, Callable[[], str]] = {
    "Target": architecture,
    "Memory": memory,
    "Accuracy": precision,
    "Speed": speed,
}
