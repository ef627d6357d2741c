"""The kinds of control.

Each knows its starting value, the values at its ends, and how to build itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_LOOK = {"style": {"description_width": "125px"}, "layout": {"width": "385px"}}


@dataclass(frozen=True)
class Slider:
    """A slider from `low` to `high`. It gives whole numbers if `step` is an int.

    Turn `continuous` off if a redraw takes more than a tenth of a second.
    """

    low: float
    high: float
    step: float
    start: float
    continuous: bool = True

    def __str__(self) -> str:
        kind = "whole numbers" if isinstance(self.step, int) else "range"
        return f"the {kind} from {self.low:g} to {self.high:g}"

    def ends(self) -> Sequence[Any]:
        return self.low, self.high

    def allows(self, value: Any) -> bool:
        kind = int if isinstance(self.step, int) else (int, float)
        return isinstance(value, kind) and self.low <= value <= self.high

    def build(self, label: str, value: Any) -> Any:
        from ipywidgets import FloatSlider, IntSlider

        kind = IntSlider if isinstance(self.step, int) else FloatSlider
        return kind(
            value=value,
            min=self.low,
            max=self.high,
            step=self.step,
            description=label,
            continuous_update=self.continuous,
            **_LOOK,
        )


class Choice:
    """One of a few values: a menu, or with `slider` a slider that stops at each.

    It starts at the first by default.
    """

    def __init__(
        self, options: Sequence[Any], start: Any = None, *, slider: bool = False
    ) -> None:
        self.options = tuple(options)
        self.slider = slider
        self.start = self.options[0] if start is None else start

    def __repr__(self) -> str:
        return f"Choice({self.options})"

    def __str__(self) -> str:
        return f"the choices {', '.join(map(repr, self.options))}"

    def ends(self) -> Sequence[Any]:
        return self.options

    def allows(self, value: Any) -> bool:
        return value in self.options

    def build(self, label: str, value: Any) -> Any:
        import ipywidgets

        kind = ipywidgets.SelectionSlider if self.slider else ipywidgets.Dropdown
        options = [(str(option), option) for option in self.options]
        return kind(options=options, value=value, description=label, **_LOOK)


@dataclass(frozen=True)
class Toggle:
    """A checkbox."""

    start: bool = False

    def __str__(self) -> str:
        return "the choices False, True"

    def ends(self) -> Sequence[Any]:
        return False, True

    def allows(self, value: Any) -> bool:
        return isinstance(value, bool)

    def build(self, label: str, value: Any) -> Any:
        import ipywidgets

        return ipywidgets.Checkbox(value=value, description=label, **_LOOK)


Control = Slider | Choice | Toggle
