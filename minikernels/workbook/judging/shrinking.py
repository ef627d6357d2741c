"""Makes an input that fails as small and as ordinary as it can be, and still fail."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .inputs import Choice, Inputs, Size

_WORTH_A_MENTION = 8  # A smaller size that passes says little about the fault.
_WIDEST_TILE = 128


class Shrinker:
    """Searches for a plainer input than `choice` on which the answer still fails.

    `fails` tries the answer on an input, and `has_time` says whether to go on. The last
    input that fails is the plainest.
    """

    def __init__(
        self,
        choice: Choice,
        fails: Callable[[Choice], bool],
        has_time: Callable[[], bool],
    ) -> None:
        self._choice = choice
        self._fails = fails
        self._has_time = has_time
        self._passed: list[Choice] = []

    def shrink(self, inputs: Inputs[Any]) -> list[str]:
        """Does the search, and gives sentences on what the failure needs."""
        notes = []
        unusual = self._choice.unusual
        if unusual and not self._moves_to(replace(self._choice, unusual=None)):
            name, words = unusual
            notes.append(f"Here {name} {words}. With ordinary values there, it passes.")
        for name, axis in inputs.axes.items():
            self._moves_to(self._choice.with_size(name, axis.usual))
        limits: dict[str, tuple[int, int]] = {}
        for name, axis in inputs.axes.items():
            if not isinstance(axis, Size):
                continue
            before = self._choice
            passing = self._largest_that_passes(name, axis)
            if self._choice != before:  # What passed was tried with this axis larger.
                limits.clear()
            if passing >= max(_WORTH_A_MENTION, 2 * axis.step):
                label = axis.label.replace("`", "") or name
                limits[label] = passing, self._choice.sizes[name]
        for label, (passing, failing) in limits.items():
            notes.append(
                f"It passes with {label} at {passing:,}, and fails at {failing:,}."
            )
        return notes

    def _moves_to(self, plainer: Choice) -> bool:
        if plainer in self._passed:
            return False
        if plainer != self._choice and not self._fails(plainer):
            self._passed.append(plainer)
            return False
        self._choice = plainer
        return True

    def _largest_that_passes(self, name: str, axis: Size) -> int:
        """Bisects one axis. Gives 0 if even its usual size fails."""
        failing = self._choice.sizes[name]
        passing = axis.usual if failing >= axis.usual else axis.values[0]
        if self._moves_to(self._choice.with_size(name, passing)):
            return 0
        # A fault may need a multiple of 4, say, so at first the size stays as round.
        for unit in math.lcm(math.gcd(failing, _WIDEST_TILE), axis.step), axis.step:
            while self._has_time():
                # Of sizes far apart, the geometric mean is the one in the middle.
                middle = (math.isqrt(passing * failing) // unit + 1) * unit
                middle = min(middle, failing - unit)
                if middle <= passing:
                    break
                if self._moves_to(self._choice.with_size(name, middle)):
                    failing = middle
                else:
                    passing = middle
        return passing
