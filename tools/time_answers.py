"""Times the answers of tools/ranked_answers, for tools/rank_answers.py.

    python -m tools.time_answers [PROJECT...] [--times FILE]

Needs a GPU. Each answer is checked, and then timed at its project's `tuned_sizes`.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import minikernels as mk
from minikernels.runtime import Array, Graph, Timer
from minikernels.workbook import exercises
from minikernels.workbook.exercises import Case
from minikernels.workbook.judging.case import Function
from minikernels.workbook.judging.explaining import Wrong

from .rank_answers import NAMES, TIMES, answers_to, checksum
from .ranked_answers.library import JOBS

COPIES = 16  # Calls in a graph, so that its own launch hardly counts.
REPLAYS = 3
EVICTING_BYTES = 512 << 20  # Several times any L2.
READ_ALL = mk.Kernel(
    """__global__ void read_all(int* x) {
      if (x[blockIdx.x * blockDim.x + threadIdx.x] != 0) x[0] = 0;
    }""",
    "read_all",
)

Calls = Sequence[Callable[[], object]]


def launches_of(function: Function, args: Mapping[str, Any]) -> Callable[[], object]:
    """A call's launches alone, since a graph cannot hold its copies from the host."""
    with mock.patch.object(mk.Kernel, "__call__", autospec=True) as noted:
        function(*args.values())

    def launch_again() -> None:
        for launch in noted.call_args_list:
            mk.Kernel.__call__(*launch.args, **launch.kwargs)

    return launch_again


def microseconds(calls: Calls, evicting: Array) -> float:
    """The time of one of the calls in a graph, with no operand in the L2."""
    for call in calls:
        call()
    graph = Graph(lambda: [call() for call in calls])
    graph()
    times = []
    for _ in range(REPLAYS):
        # This also keeps the GPU busy while Python launches the graph.
        READ_ALL(evicting.size // 256, 256, (evicting,))
        with Timer() as timer:
            graph()
        times.append(1000 * timer.ms / len(calls))
    return round(statistics.median(times), 2)


def is_right(label: str, function: Function, cases: list[Case]) -> bool:
    try:
        for case in cases:
            case.check(function, case.on_device())
    except Wrong as wrong:
        print(f"{label} is left out: {wrong}", file=sys.stderr, flush=True)
        return False
    return True


def times_of(name: str) -> dict[str, Any]:
    project = exercises.PROJECTS[name]
    sources = answers_to(name)
    functions = {label: project.load(source) for label, source in sources.items()}
    with ThreadPoolExecutor() as threads:  # Most of the time goes on compiling.
        cases = list(threads.map(project.inputs.at, project.tuned_sizes))
        for case in cases:
            threads.submit(JOBS[name](*case.on_device().values()))
        checks = threads.map(is_right, functions, functions.values(), repeat(cases))
        right = [label for label, ok in zip(functions, checks, strict=True) if ok]

    evicting = mk.zeros(EVICTING_BYTES // 4, np.int32)
    times: dict[str, list[float]] = {label: [] for label in right}
    library = []
    for case in cases:
        copies = [case.on_device() for _ in range(COPIES)]
        for label in right:
            calls = [launches_of(functions[label], args) for args in copies]
            times[label].append(microseconds(calls, evicting))
        calls = [JOBS[name](*args.values()) for args in copies]
        library.append(microseconds(calls, evicting))
    print(f"{name}: {times}, library: {library}", flush=True)
    return {
        "device": mk.device().name,
        "sizes": project.tuned_sizes,
        "checksums": {label: checksum(sources[label]) for label in right},
        "microseconds": times,
        "library": library,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=NAMES)
    parser.add_argument("--times", type=Path, default=TIMES, help="the file to update")
    options = parser.parse_args()
    if mk.device().kind != "gpu":
        sys.exit("This needs a GPU.")
    record = json.loads(options.times.read_bytes()) if options.times.exists() else {}
    for name in options.projects:
        record[name] = times_of(name)
        text = json.dumps(record, indent=1) + "\n"
        options.times.write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    main()
