"""Sees that a project's own kernels do its work, in a way that a GPU allows.

The CPU device's arrays are NumPy's, so nothing else would stop `return x + y`.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from anycuda.arrays import library_of
from anycuda.source.structs import fields_of

from ...runtime import Array, Call, device
from .case import Case, Function
from .explaining import Wrong
from .launches import Launch, handled_by
from .python_answers import running_an_answer

_MOST_LAUNCHES = 8
_REDUCTION = re.compile(r"\b(?:warp|block)_(?:sum|max|reduce)\b")


def check_witnessed(
    function: Function, case: Case, args: Mapping[str, Any] | None = None
) -> Array:
    """`case.check` for a launcher, whose launches are listed in any failure.

    `args` are by default new copies of the case's.
    """
    args = args or case.on_device()
    witness = _Witness()

    def call(*values: Any) -> Any:
        if device().kind == "gpu":  # The same input has passed on the CPU device.
            with running_an_answer():
                return function(*values)
        with handled_by(witness.run), running_an_answer():
            result = function(*values)
        if library_of(result) and _needs_a_kernel(case):
            witness.check(args, result)
        return result

    try:
        return case.check(call, args)
    except Wrong as wrong:
        wrong.advice = witness.advice()
        if witness.launches:
            wrong.details += ["The launches:"]
            wrong.details += [f"  {launch}" for launch in witness.launches]
        raise


def _needs_a_kernel(case: Case) -> bool:
    """False if the function works in place, and this input leaves nothing to change."""
    if not case.in_place or case.result is None:
        return True
    return not np.array_equal(case.args[case.in_place], case.result)


class _Witness:
    """Runs the launches of one call, and remembers what each left in its arrays."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self._after: list[tuple[np.ndarray, np.ndarray]] = []  # An array, and a copy.

    def run(self, launch: Launch) -> None:
        if len(self.launches) == _MOST_LAUNCHES:
            raise Wrong(
                f"It makes more than {_MOST_LAUNCHES} launches. Let the grid do the"
                " work of a loop in Python."
            )
        if launch.kernel.path:
            raise Wrong(
                f"It launches {launch.kernel.name} from a file. A project's kernels are"
                " written in its own cell."
            )
        self.launches.append(launch)
        launch.run()
        for _, _, array in fields_of(launch.args):
            if not isinstance(array, np.ndarray):
                continue
            if array.size and not Call().holds(array):
                raise Wrong(
                    f"{launch.kernel.name} is given an array on the host, which a GPU"
                    " would refuse beside the others. Make arrays with mk.empty or"
                    " mk.asarray."
                )
            self._after.append((array, array.copy()))

    def advice(self) -> str:
        """Points out a reduction in a block of the wrong size: it gives no finding."""
        for launch in self.launches:
            source = launch.kernel.source
            used = _REDUCTION.search(source)
            if used and "reduce.cuh" in source and launch.threads % 32:
                return (
                    f"{used[0]} needs whole warps, so a block's size must be a multiple"
                    f" of 32, and {launch.kernel.name}'s is {launch.threads}."
                )
        return ""

    def check(self, args: Mapping[str, Any], result: Array) -> None:
        rule = "All the arithmetic on arrays must be done in your kernels."
        if not self._came_from_a_kernel(result):
            raise Wrong(f"The result is not what a kernel left in it. {rule}")
        for name, value in args.items():
            is_floats = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            if is_floats and not self._copies_of(value):
                raise Wrong(f"No kernel is given {name}. {rule}")

    def _copies_of(self, value: Array) -> list[tuple[np.ndarray, np.ndarray]]:
        return [each for each in self._after if np.may_share_memory(each[0], value)]

    def _came_from_a_kernel(self, result: Array) -> bool:
        if not (copies := self._copies_of(result)):
            return False
        array, copy = copies[-1]
        return array.tobytes() == copy.tobytes()
