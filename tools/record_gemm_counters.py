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
from minikernels.gemm import kernels
from minikernels.gemm.launch import run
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


def rung_launches() -> dict[str, kernels.GemmLaunch]:
    """The kernels to profile: each rung but `hopper`, and two without padding."""
    found = {
        rung: kernels.launch_of(rung, device=H100)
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
    for launch in rung_launches().values():
        unit = launch.kernel.unit
        headers = [text for _, text in unit.headers]
        parts += [unit.text, str(unit.defines), *headers]
    return hash_of(parts)


def launch_all() -> None:
    for launch in rung_launches().values():
        with Call() as call:
            a, b, c = (call.copy(np.ones((SIDE, SIDE), launch.dtype)) for _ in range(3))
            run(call, launch, a, b, c)


def counters(values: dict[str, str], launch: kernels.GemmLaunch) -> dict[str, int]:
    found = {
        counter: round(float(values[metric].split()[0]))
        for counter, metric in METRICS.items()
    }
    # One for each warp of a block.
    arrivals = re.search(r"\bBAR: (\d+)", values[OPCODES])
    barriers = int(arrivals[1]) * 32 // math.prod(launch.block) if arrivals else 0
    return found | {"barriers": barriers}


def main(log_file: str | None = None) -> None:
    options = ["--print-metric-instances", "details"]
    options += ["--kernel-name", f"regex:^({'|'.join(kernels.KERNELS)})"]
    program = [sys.executable, "-m", "tools.record_gemm_counters", "--launch"]
    profiles = profile([*METRICS.values(), OPCODES], [*options, *program], log_file)
    pairs = zip(rung_launches().items(), profiles, strict=True)
    rungs = {name: counters(values, launch) for (name, launch), values in pairs}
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
    if sys.argv[1:] == ["--launch"]:
        launch_all()
    else:
        main(*sys.argv[1:])
