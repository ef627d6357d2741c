"""Builds what CI cannot run: python tools/check_builds.py

Every kernel goes through NVRTC for each architecture that it declares, which needs a GPU extra and no card. The CPU
back end and the X-ray are linked for the other systems that readers have.
"""

import importlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import minikernels
from minikernels.runtime import Kernel, KernelError, devices, nvrtc
from minikernels.runtime.cpu import compiler
from minikernels.sampling import kernels as sampling
from minikernels.xray import build as xray

ARCHITECTURES = (75, 80, 86, 89, 90)
SYSTEMS = [
    compiler.Target("aarch64-macos", "baseline"),
    compiler.Target("x86_64-macos", "x86_64_v3"),
    compiler.Target("x86_64-windows-gnu", "x86_64_v3"),
    compiler.Target("aarch64-linux-gnu", "baseline"),
]


def every_kernel() -> Iterator[Kernel]:
    for file in sorted(Path(minikernels.__file__).parent.glob("*/kernels.py")):
        yield from importlib.import_module(f"minikernels.{file.parent.name}.kernels").instances()


def builds() -> Iterator[tuple[str, Callable[[], object]]]:
    for kernel in every_kernel():
        for arch in ARCHITECTURES:
            if arch >= kernel.arch:
                yield f"{kernel.name} for sm_{arch}", partial(nvrtc.compile_for, kernel.unit, arch)
    for target in SYSTEMS:
        yield f"the scheduler for {target.triple}", partial(compiler.scheduler, target)
        yield f"the watcher for {target.triple}", partial(compiler.scheduler, target, xray.WATCHER)
        for name in ("temperature<half2>", "top_p"):  # Between them: float16, barriers, atomics and mathematics.
            yield f"{name} for {target.triple}", partial(compiler.build, sampling.get(name).unit, target)
            yield f"{name} under the X-ray for {target.triple}", partial(xray.build, sampling.get(name).unit, target)


def main() -> int:
    failures = 0
    with ThreadPoolExecutor(devices.cores()) as pool:
        jobs = [(what, pool.submit(build)) for what, build in builds()]
        for done, (what, job) in enumerate(jobs, 1):
            try:
                job.result()
            except KernelError as error:
                failures += 1
                print(f"FAILED: {what}\n{error}", flush=True)
            if done % 50 == 0 or done == len(jobs):
                print(f"{done} of {len(jobs)} built, {failures} failed", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
