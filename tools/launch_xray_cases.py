"""Launches kernels of tests/xray/kernels on the GPU, for NVIDIA's tools to watch.

python -m tools.launch_xray_cases FILE NAME...
"""

import sys

import numpy as np

import minikernels as mk

from .xray_cases import Case, read


def command(file: str, names: list[str]) -> list[str]:
    return [sys.executable, "-m", "tools.launch_xray_cases", file, *names]


def launch(case: Case) -> None:
    import cupy

    # A pool would hide each array's end, and hand out memory that has been written.
    cupy.cuda.set_allocator(None)
    grid, block, args, shared_mem = case.launch(cupy.empty)
    args = [
        cupy.asarray(each) if isinstance(each, np.ndarray) else each for each in args
    ]
    case.kernel()(grid, block, args, shared_mem)
    mk.runtime.synchronize()


def main(file: str, *names: str) -> None:
    """Stops at the first kernel that fails, since the process has then lost the GPU."""
    cases = read(file)
    with mk.use("gpu") as device:
        print(f"device: {device.name}", flush=True)
        for name in names:
            try:
                launch(cases[name])
            except mk.KernelError as error:
                sys.exit(f"failed: {name}: {error}")
            print(f"finished: {name}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
