"""One call of a project's function, and what must be true after it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anycuda.arrays import library_of
from anycuda.source.structs import fields_of

from ...runtime import Array, Call, KernelError, asnumpy, device
from .explaining import Wrong, changed_argument, described, first_difference
from .launches import Launch, handled_by
from .python_answers import explained, limited

_MOST_LAUNCHES = 8
_REDUCTION = re.compile(r"\b(?:warp|block)_(?:sum|max|reduce)\b")


@dataclass(frozen=True)
class Case:
    """`args` are the function's, by name and in order, and it must return `expected`.

    An element may be out by `rtol` of its size, and by `atol` more. The function may
    change only the argument that `in_place` names. `if_wrong` is advice for an answer
    that fails on this very input. `shown` has better words for some arguments.
    """

    args: Mapping[str, Any]
    expected: np.ndarray
    rtol: float = 1e-5
    atol: float | np.ndarray = 0
    in_place: str = ""
    if_wrong: str = ""
    shown: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = []
        for name, value in self.args.items():
            written = "None" if value is None else described(value)
            lines.append(f"  {name} = {self.shown.get(name, written)}")
        return "\n".join(lines)

    def on_device(self) -> dict[str, Any]:
        """The arguments, with a copy of each array."""
        with Call() as call:
            return {
                name: call.copy(value) if isinstance(value, np.ndarray) else value
                for name, value in self.args.items()
            }

    def check(
        self, function: Callable[..., Any], args: Mapping[str, Any] | None = None
    ) -> Array:
        """Calls the function on the current device, and gives its result.

        Raises `Wrong` unless that is right. `args` are by default new copies.
        """
        witness = _Witness()
        try:
            return self._call(function, args or self.on_device(), witness)
        except Wrong as wrong:
            wrong.advice = witness.advice()
            if witness.launches:
                wrong.details += ["The launches:"]
                wrong.details += [f"  {launch}" for launch in witness.launches]
            raise

    def _call(
        self, function: Callable[..., Any], args: Mapping[str, Any], witness: "_Witness"
    ) -> Array:
        if device().kind == "gpu":
            result = _result_of(function, args)
        else:
            with handled_by(witness.run):
                result = _result_of(function, args)
            before = self.args.get(self.in_place)
            if before is None or not np.array_equal(before, self.expected):
                witness.check(args, result)  # With nothing to change, no kernel is due.

        expected = self.expected
        if (result.shape, result.dtype) != (expected.shape, expected.dtype):
            raise Wrong(
                f"The result is {result.shape} of {result.dtype}, and should be"
                f" {expected.shape} of {expected.dtype}."
            )
        arrays = {name: asnumpy(args[name]) for name in args if library_of(args[name])}
        in_place = arrays.pop(self.in_place, None)
        if changed := changed_argument(self.args, arrays):
            raise Wrong(changed)
        tolerances = self.rtol, self.atol
        if wrong := first_difference("result", asnumpy(result), expected, *tolerances):
            raise Wrong(wrong)
        if in_place is not None and in_place.tobytes() != asnumpy(result).tobytes():
            raise Wrong(f"It must change {self.in_place} in place, and return that.")
        return result


def _result_of(function: Callable[..., Any], args: Mapping[str, Any]) -> Any:
    try:
        with limited():
            result = function(*args.values())
    except Wrong:
        raise
    except KernelError as error:
        raise Wrong(str(error)) from None
    except (Exception, SystemExit) as error:
        raise Wrong(explained(error)) from None
    if not library_of(result):
        raise Wrong(f"The function must return an array, not {result!r:.60}.")
    return result


class _Witness:
    """Sees that the answer's own kernels do the work, in a way that a GPU allows.

    The CPU device's arrays are NumPy's, so nothing else would stop `return x + y`.
    """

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
        """A reduction in a block of the wrong size is wrong with no finding."""
        for launch in self.launches:
            source = launch.kernel.source
            used = _REDUCTION.search(source)
            if used and "reduce.cuh" in source and launch.threads % 32:
                return (
                    f"{used[0]} needs whole warps, so a block's size must be a multiple"
                    f" of 32, and {launch.kernel.name}'s is {launch.threads}."
                )
        return ""

    def check(self, args: Mapping[str, Any], result: Any) -> None:
        rule = "All the arithmetic on arrays must be done in your kernels."
        if not self._is_a_kernels(result):
            raise Wrong(f"The result is not what a kernel left in it. {rule}")
        for name, value in args.items():
            is_floats = isinstance(value, np.ndarray) and value.dtype.kind == "f"
            if is_floats and not self._copies_of(value):
                raise Wrong(f"No kernel is given {name}. {rule}")

    def _copies_of(self, value: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        return [each for each in self._after if np.may_share_memory(each[0], value)]

    def _is_a_kernels(self, result: Any) -> bool:
        if not (copies := self._copies_of(result)):
            return False
        array, copy = copies[-1]
        return array.tobytes() == copy.tobytes()
