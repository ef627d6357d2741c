"""`minikernels doctor`: does a kernel run here, on which device, and why."""

import platform

import numpy as np

from anycuda import cache, devices, machine

from ...runtime import Kernel, KernelError, device
from . import health

_PROBE = """
__global__ void reverse(int* x) {
  __shared__ int staged[64];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = staged[63 - threadIdx.x];
}
"""


def _launch() -> str:
    x = np.arange(64, dtype=np.int32)
    Kernel(_PROBE, "reverse")(1, 64, (x,))
    if x.tolist() != list(range(63, -1, -1)):
        raise KernelError("a test kernel ran, and gave a wrong result")
    return "a test kernel compiled, ran and gave the right result"


def _xray() -> str:
    faulty = Kernel(_PROBE.replace("__syncthreads();", ""), "reverse")
    if not faulty.xray(1, 64, (np.arange(64, dtype=np.int32),)).findings:
        raise KernelError("it missed a race")
    return "it found the race in a faulty kernel"


def main() -> int:
    """Prints the findings, and returns 1 if something does not work."""
    chosen = device()
    name = f"{chosen.name}, sm_{chosen.arch}" if chosen.kind == "gpu" else chosen.name
    system = f"{platform.system()} {platform.machine()}"
    print(f"Python   {platform.python_version()} on {system}")
    print(f"Device   {chosen.kind.upper()}: {name}")
    print(f"Why      {chosen.reason}")
    print(f"Cache    {cache.folder()}", flush=True)
    checks = {"Kernel": _launch, "X-ray": _xray, **health.CHECKS}
    status = 0
    for label, check in checks.items():
        try:
            print(f"{label:9}ok: {check()}", flush=True)
        except (OSError, RuntimeError) as error:
            print(f"{label:9}FAILED: {error}", flush=True)
            status = 1
    if chosen.kind == "cpu":
        is_forced = chosen.reason == devices.cpu().reason
        if is_forced and machine.driver_version() is not None:
            print("GPU      To use the GPU, unset MINIKERNELS_DEVICE.")
        else:
            print(f"GPU      {machine.gpu_advice()}")
    return status
