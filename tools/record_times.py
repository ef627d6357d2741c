"""Times the kernels that the estimate is built from, and those that it is judged on.

    python -m tools.record_times

Needs a GPU. Writes tests/xray/kernels/times-GPU.json.
"""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import minikernels as mk
from minikernels.runtime import Timer, measure

from .xray_cases import KERNELS, Case, fingerprint, read, source_of

FILES = ("microbenchmarks.cu", "calibration.cu", "unseen.cu")
COLD_BYTES = 256 << 20  # Several times any L2.
MOST_COPIES = 128
MOST_MS = 20  # For one round of all the copies.


def on_gpu(args: list[Any]) -> list[Any]:
    import cupy

    return [cupy.array(each) if hasattr(each, "shape") else each for each in args]


def check(name: str, results: list[Any], expected: list[Any]) -> None:
    """All kernels of a job must leave the same values in their arrays."""
    for ours, theirs in zip(results, expected, strict=True):
        if hasattr(ours, "shape"):
            ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
            if not abs(ours - theirs).max() <= 0.02 * abs(theirs).max():
                raise ValueError(f"{name} differs from the first kernel of its job")


def microseconds(kernel: mk.Kernel, case: Case, args: list[Any]) -> float:
    """Launches take turns on copies of the arrays, so that none is in the L2."""
    grid, block, shared_mem = case.geometry()
    with Timer() as once:
        kernel(grid, block, args, shared_mem)
    size = sum(getattr(each, "nbytes", 0) for each in args)
    count = min(mk.ceil_div(COLD_BYTES, size) + 1, MOST_COPIES, MOST_MS / once.ms + 1)
    copies = [on_gpu(args) for _ in range(int(count))]

    def work() -> None:
        for copy in copies:
            kernel(grid, block, copy, shared_mem)

    iterations = 1 if once.ms > MOST_MS else 3
    timing = measure(work, warmup=1, iterations=iterations, calls=1)
    return round(1000 * timing.device_ms / len(copies), 3)


def times_of(file: str) -> dict[str, float]:
    cases = list(read(file).values())
    kernels = [case.kernel() for case in cases]
    makers = {case.arguments: case for case in cases}
    with ThreadPoolExecutor() as threads:
        compiled = threads.map(mk.Kernel.compile, kernels)
        made = threads.map(lambda case: case.launch()[2], makers.values())
        arguments = dict(zip(makers, made, strict=True))
        list(compiled)
    times = {}
    first_results: dict[str, list[Any]] = {}
    for case, kernel in zip(cases, kernels, strict=True):
        args = on_gpu(arguments[case.arguments])
        grid, block, shared_mem = case.geometry()
        kernel(grid, block, args, shared_mem)
        try:
            check(case.name, args, first_results.setdefault(case.job, on_gpu(args)))
        except ValueError as error:
            print(error, file=sys.stderr)
            continue
        times[case.name] = microseconds(kernel, case, args)
        print(f"{case.name}: {times[case.name]} µs", file=sys.stderr, flush=True)
    return times


def main() -> None:
    device = mk.device()
    if device.kind != "gpu":
        sys.exit("This needs a GPU.")
    record: dict[str, Any] = {"device": device.name}
    for file in FILES:
        source = fingerprint(source_of(file))
        record[file] = {"sha256": source, "microseconds": times_of(file)}
    model = re.findall(r"[A-Z]+\d+", device.name)[0]
    text = json.dumps(record, indent=1) + "\n"
    (KERNELS / f"times-{model}.json").write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    main()
