"""Profiles the ladder's rungs with Nsight Compute, and writes tests/gemm/nsight.json.

    python -m tools.record_gemm_counters [LOG]

Needs a GPU, and the right to read its counters. LOG gets all that the profiler printed.
The tests hold these figures beside the X-ray's.
"""

import copy
import json
import math
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import minikernels as mk
from minikernels.gemm import kernels, launch
from minikernels.runtime import Call
from minikernels.workbook import outside

from .nsight import hash_of, profile
from .record_nsight import METRICS

FILE = Path(__file__).parents[1] / "tests" / "gemm" / "nsight.json"
SIDE = 128
H100 = replace(kernels.ANY_GPU, shared_memory=227 * 1024)
OPCODES = "sass__inst_executed_per_opcode"
WITHOUT_PADDING = {
    "vectorized": ("[BM + 4]", "[BM]"),
    "tensor_core": ("PAD = 8", "PAD = 0"),
}


def plans() -> dict[str, kernels.Plan]:
    found = {
        rung: kernels.plan_of(rung, "float16", None, H100)
        for rung in kernels.KERNELS
        if rung != "hopper"
    }
    for rung, change in WITHOUT_PADDING.items():
        kernel = copy.deepcopy(found[rung].kernel)
        kernel.unit = replace(kernel.unit, text=kernel.source.replace(*change))
        found[f"{rung} without padding"] = replace(found[rung], kernel=kernel)
    return found


def fingerprint() -> str:
    """A hash of what the rungs compile from."""
    parts = []
    for plan in plans().values():
        unit = plan.kernel.unit
        headers = [text for _, text in unit.headers]
        parts += [unit.text, str(unit.defines), *headers]
    return hash_of(parts)


def launch_all() -> None:
    for plan in plans().values():
        with Call() as call:
            a, b, c = (call.copy(np.ones((SIDE, SIDE), plan.dtype)) for _ in range(3))
            launch.run(call, plan, a, b, c)


def counters(values: dict[str, str], plan: kernels.Plan) -> dict[str, int]:
    found = {
        counter: round(float(values[metric].split()[0]))
        for counter, metric in METRICS.items()
    }
    # One for each warp of a block.
    arrivals = re.search(r"\bBAR: (\d+)", values[OPCODES])
    barriers = int(arrivals[1]) * 32 // math.prod(plan.block) if arrivals else 0
    return found | {"barriers": barriers}


def main(log_file: str | None = None) -> None:
    options = ["--print-metric-instances", "details"]
    options += ["--kernel-name", f"regex:^({'|'.join(kernels.KERNELS)})"]
    program = [sys.executable, "-m", "tools.record_gemm_counters", "--launch"]
    launches = profile([*METRICS.values(), OPCODES], [*options, *program], log_file)
    pairs = zip(plans().items(), launches, strict=True)
    rungs = {name: counters(values, plan) for (name, plan), values in pairs}
    record = {
        "device": mk.device().name,
        "source": fingerprint(),
        "side": SIDE,
        "rungs": rungs,
    }
    FILE.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")

    # Chapter 19 shows one rung's, so the package has a copy of those.
    named = {name: [metric, rungs["tiled"][name]] for name, metric in METRICS.items()}
    shown = {"device": record["device"], "rung": "tiled", "counters": named}
    outside.NSIGHT.write_text(json.dumps(shown, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    launch_all() if sys.argv[1:] == ["--launch"] else main(*sys.argv[1:])
