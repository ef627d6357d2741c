"""Profiles the kernels of tests/xray/kernels/profiled.cu with Nsight Compute.

    python -m tools.record_nsight [LOG]

Writes profiled.json beside them. Needs a GPU, and the right to read its counters.
LOG gets all that the profiler printed.
"""

import re
import subprocess
import sys

import minikernels as mk

from .launch_xray_cases import command
from .nsight import profile
from .xray_cases import read, record

FILE = "profiled.cu"
METRICS = {
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_requests": "smsp__inst_executed_op_shared_ld.sum",
    "shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_requests": "smsp__inst_executed_op_shared_st.sum",
    "shared_store_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}
# Nsight counts the wavefronts of an ldmatrix with the loads', but not its request.
LDMATRIX_REQUESTS = "smsp__inst_executed_op_ldsm.sum"


def counters(values: dict[str, str]) -> dict[str, int]:
    found = {
        counter: round(float(values[metric])) for counter, metric in METRICS.items()
    }
    found["shared_load_requests"] += round(float(values[LDMATRIX_REQUESTS]))
    return found


def main(log_file: str | None = None) -> None:
    names = list(read(FILE))
    metrics = [*METRICS.values(), LDMATRIX_REQUESTS]
    launches = profile(metrics, command(FILE, names), log_file)
    by_name = {each["Kernel Name"].split("(")[0]: each for each in launches}
    about = subprocess.check_output(["ncu", "--version"], text=True)
    record(
        FILE,
        {name: counters(by_name[name]) for name in names},
        device=mk.device().name,
        version=re.findall(r"Version (\S+)", about)[0],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
