"""How quickly the book answers on the CPU device: python tools/benchmark_book.py

It prints the first result of a chapter on an empty compile cache, each widget's redraw,
each exercise's verdict, an estimate of each GEMM at 4096³, and a token of chapter 18.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import nbformat
import numpy as np
from nbclient import NotebookClient

import minikernels as mk
from minikernels.gemm import kernels
from minikernels.lm import LanguageModel
from minikernels.sampling import SamplingParams
from minikernels.workbook import Table, exercises, projects, widgets
from minikernels.workbook.copies import handout

# Stops a chapter's cell once its first launch has finished.
_STOP_AT_FIRST_RESULT = """
import anycuda.cpu.process as _process
def _run(*arguments, run=_process.WorkerProcess.run):
    run(*arguments)
    raise SystemExit("first result")
_process.WorkerProcess.run = _run
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def first_result(name: str) -> float:
    """From the first cell, in a fresh Jupyter kernel, until the first launch ends."""
    notebook = nbformat.read(handout.NOTEBOOKS / name, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(_STOP_AT_FIRST_RESULT))
    client = NotebookClient(notebook, allow_errors=True)
    with (
        tempfile.TemporaryDirectory() as cache,
        client.setup_kernel(env=os.environ | {"MINIKERNELS_CACHE": cache}),
    ):
        start = time.perf_counter()
        for index, cell in enumerate(notebook.cells):
            for output in client.execute_cell(cell, index).get("outputs", ()):
                if output.get("ename") == "SystemExit":
                    return time.perf_counter() - start
                if output.output_type == "error":
                    raise RuntimeError(f"{name}: {output.ename}: {output.evalue}")
    raise RuntimeError(f"{name} launches no kernel")


def redraw(widget: widgets.Widget) -> float:
    """The median time at the slowest end of any control, once it has compiled."""

    def draw(**settings: object) -> str:
        return widget.draw(**settings).svg()

    moves = [
        partial(draw, **{name: value})
        for name, control in widget.controls.items()
        for value in control.ends()
    ]
    medians = []
    for move in moves or [partial(draw)]:
        move()
        medians.append(statistics.median(seconds(move) for _ in range(3)))
    return max(medians)


def verdict(exercise: exercises.Exercise) -> float:
    """For a right answer that has never been compiled."""
    comment = "//" if exercise.language == "cuda" else "#"
    best = getattr(exercise, "tuned_solution", None) or exercise.solution
    answer = f"{best}{comment} {time.time_ns()}\n"
    answer = answer.replace("__global__", f"/* {time.time_ns()} */ __global__", 1)
    return seconds(lambda: exercise.check(answer))


def token_with_projects() -> float:
    """The median time of SmolLM2's tokens, with the projects' solutions for kernels."""
    model = LanguageModel.load("HuggingFaceTB/SmolLM2-135M-Instruct", "float32")
    question = [{"role": "user", "content": "What is a GPU?"}]
    with model.using(**projects.stand_ins()):
        tokens = model.chat(question, SamplingParams(temperature=0), stream=True)
    next(tokens)  # This one waits for the prompt to be read.
    return statistics.median(seconds(lambda: next(tokens)) for _ in range(15))


def estimate(rung: str) -> float:
    """For a kernel that has never been compiled."""
    plan = kernels.launch_of(rung)
    unit = replace(plan.kernel.unit, text=f"{plan.kernel.source}// {time.time_ns()}\n")
    kernel = mk.Kernel(unit.text, unit.name)
    kernel.unit = unit
    side = 4096
    a, b, c = np.ones((3, side, side), plan.dtype)
    grid = side // plan.block_n, side // plan.block_m
    args = a, b, c, side, side, side, None, False
    return seconds(lambda: kernel.estimate(grid, plan.block, args, plan.shared_mem))


def main() -> None:
    os.environ["MINIKERNELS_DEVICE"] = "cpu"
    print(mk.device().name, file=sys.stderr)
    chapters = sorted(path.name for path in handout.NOTEBOOKS.glob("[0-9]*.ipynb"))
    rows = [[name, f"{first_result(name):.1f}"] for name in chapters]
    print(Table(["chapter", "first result, s"], rows), flush=True)
    rows = [[name, f"{1e3 * redraw(each):.0f}"] for name, each in widgets.ALL.items()]
    print(Table(["widget", "redraw, ms"], rows), flush=True)
    rows = [[name, f"{verdict(each):.2f}"] for name, each in exercises.ALL.items()]
    print(Table(["exercise", "verdict, s"], rows), flush=True)
    rungs = [rung for rung in kernels.KERNELS if rung != "hopper"]
    rows = [[rung, f"{estimate(rung):.1f}"] for rung in rungs]
    print(Table(["GEMM at 4096³", "estimate, s"], rows), flush=True)
    print(f"A token with the projects' solutions: {token_with_projects():.2f} s")


if __name__ == "__main__":
    main()
