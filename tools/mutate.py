"""Looks for wrong answers that an exercise passes.

python -m tools.mutate [NAME...] [--exercises FILE]

Each solution is changed in many small ways. A mutant that passes needs a stronger
trial, unless it is as right as the solution: then it goes in equivalent_mutants.toml,
with the reason.
"""

import argparse
import sys
import tomllib
from collections import Counter
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import minikernels as mk
from anycuda import machine
from anycuda.source.scanner import first_kernel_name
from minikernels.workbook import exercises
from minikernels.workbook.exercises import Exercise, KernelExercise, KernelProject
from minikernels.workbook.grading.marker import add_exercises

from .mutants import Mutant, mutants_of

EQUIVALENTS = Path(__file__).with_name("equivalent_mutants.toml")


def equivalents(file: Path = EQUIVALENTS) -> dict[str, set[str]]:
    """For each exercise, the labels of the mutants that are right answers."""
    listed = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    return {
        name: {label for labels in reasons.values() for label in labels}
        for name, reasons in listed.items()
    }


def _values_in_trials(exercise: KernelExercise) -> dict[str, list[str]]:
    """Each number's values in the trials, as C++: constants that could pass by luck."""
    values: dict[str, list[str]] = {}
    trials = list(exercise.trials(np.random.default_rng(0)))
    if inputs := exercise.inputs:
        # Any one of an axis's many sizes would fail on the others.
        trials += [inputs.at({}), *map(inputs.made, islice(inputs.choices(), 2))]
    for trial in trials:
        numbers = {
            name: value
            for name, value in trial.args.items()
            if isinstance(value, int | float)
        }
        for prefix, shape in (("gridDim", trial.grid), ("blockDim", trial.block)):
            for axis, size in zip("xyz", np.ravel(shape).tolist(), strict=False):
                numbers[f"{prefix}.{axis}"] = size
        for name, value in numbers.items():
            written = f"{value}f" if isinstance(value, float) else str(value)
            values.setdefault(name, []).append(written)
    return values


def _mutants_of_kernels(solution: str) -> list[Mutant]:
    """Those of the CUDA that a project's solution has in a string."""
    before, cuda, after = solution.split('"""')
    padding = "\n" * before.count("\n")  # A label gives the solution's line.
    first = first_kernel_name(cuda) or ""
    found = []
    for mutant in mutants_of(padding + cuda, "cuda", first, {}):
        source = '"""'.join([before, mutant.source.removeprefix(padding), after])
        found.append(Mutant(mutant.label, source))
    return found


def mutants(exercise: Exercise) -> list[Mutant]:
    name = exercise.name
    if isinstance(exercise, KernelProject):
        launchers = mutants_of(exercise.solution, "python", name, {})
        return _mutants_of_kernels(exercise.solution) + launchers
    values = {}
    if isinstance(exercise, KernelExercise) and exercise.language == "cuda":
        name = (exercise.kernel or name).split("<")[0]
        values = _values_in_trials(exercise)
    return mutants_of(exercise.solution, exercise.language, name, values)


def outcome(name: str, source: str) -> str:
    with mk.use("cpu"):
        verdict = exercises.ALL[name].check(source)
    if verdict.passed:
        return "pass"
    if "does not compile" in verdict.message or "SyntaxError" in verdict.message:
        return "do not compile"
    return "fail"


def _try_mutants(name: str, allowed: set[str], pool: Executor) -> Counter[str]:
    """Prints what became of an exercise's mutants, and returns the counts."""
    tried = mutants(exercises.ALL[name])
    outcomes = pool.map(partial(outcome, name), [mutant.source for mutant in tried])
    counts: Counter[str] = Counter()
    passing = []
    for mutant, result in zip(tried, outcomes, strict=True):
        if result == "pass":
            passing.append(mutant.label)
        else:
            counts[result] += 1
    survivors = [label for label in passing if label not in allowed]
    stale = sorted(allowed.difference(passing))
    counts["are equivalent"] = len(passing) - len(survivors)
    counts["survive"] = len(survivors)
    print(f"{name}: {_in_words(counts)}", flush=True)
    for label in survivors:
        print(f"    survives: {label}", flush=True)
    for label in stale:
        print(f"    is listed as equivalent, and fails or is gone: {label}", flush=True)
    counts["are listed wrongly"] = len(stale)
    return counts


def _own_exercises(file: Path | None) -> list[str]:
    return add_exercises(file) if file else []


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.mutate", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="the exercises to try (default: all)"
    )
    parser.add_argument(
        "--exercises",
        type=Path,
        metavar="FILE",
        help="a Python file with exercises of your own",
    )
    parser.add_argument(
        "--equivalents",
        type=Path,
        default=EQUIVALENTS,
        metavar="FILE",
        help="a list of your own",
    )
    options = parser.parse_args()
    try:
        own = _own_exercises(options.exercises)
        listed = equivalents(options.equivalents)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    names = options.names or own or list(exercises.ALL)
    if unknown := [name for name in names if name not in exercises.ALL]:
        parser.error(f"there is no exercise named {unknown[0]!r}")

    total: Counter[str] = Counter()
    with ProcessPoolExecutor(
        machine.cores(), initializer=_own_exercises, initargs=(options.exercises,)
    ) as pool:
        for name in names:
            total += _try_mutants(name, listed.get(name, set()), pool)
    print(f"In all: {_in_words(total)}")
    return int(total["survive"] + total["are listed wrongly"] > 0)


def _in_words(counts: Counter[str]) -> str:
    phrases = [f"{count:,} {what}" for what, count in counts.most_common() if count]
    return ", ".join(phrases)


if __name__ == "__main__":
    sys.exit(main())
