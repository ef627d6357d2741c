"""What `compare` found, in words and as a picture."""

import textwrap
from dataclasses import dataclass
from typing import Any

from ...drawing import BLUE, GREY, RED, Picture
from ...drawing.charts import WIDTH, Axes, Scale, legend
from ...runtime import ceil_div

_LINE_LETTERS = 92
_LINE_HEIGHT = 18


@dataclass(frozen=True)
class Comparison:
    """The verdict on some overrides.

    `operation` and `layer` say where the first fault was, and `reason` what it was. The
    layer is None before the first one and after the last. `errors` has each layer's
    worst, on the same inputs as ours. `drift` is how far the prompt's residual stream
    has moved from ours by the end of each layer.
    """

    operation: str | None
    layer: int | None
    reason: str | None
    error: float  # That of the call at fault, or else the largest.
    tolerance: float
    errors: tuple[float, ...]
    drift: tuple[float, ...]
    unused: tuple[str, ...]  # Overrides of operations that this model does not have.
    unchecked: tuple[str, ...]  # What could not be X-rayed, and why.

    @property
    def agrees(self) -> bool:
        return self.reason is None

    def __repr__(self) -> str:
        if self.agrees:
            verdict = f"Agrees: every result is within {self.tolerance:g} of ours."
        elif self.operation is None:
            verdict = f"Nothing was compared: {self.reason}"
        else:
            where = "" if self.layer is None else f" in layer {self.layer}"
            verdict = f"Differs first at {self.operation}{where}: {self.reason}"
        if self.unused:
            verdict += f" This model has no {' or '.join(self.unused)}."
        if self.unchecked:
            verdict += f" Not X-rayed: {'; '.join(self.unchecked)}."
        return verdict

    def picture(self) -> Picture:
        lines = textwrap.wrap(repr(self), _LINE_LETTERS)
        top = 2 + _LINE_HEIGHT * len(lines)
        picture = Picture(WIDTH, top + 250, repr(self))
        for row, line in enumerate(lines):
            picture.text(4, 20 + _LINE_HEIGHT * row, line, bold=True)
        legend(
            picture,
            120,
            top + 26,
            {
                "the worst result in a layer": RED,
                "the residual stream after it": BLUE,
                "allowed": GREY,
            },
        )
        last = max(len(self.errors) - 1, 1)
        layers = Scale("layer", sorted({*range(0, last, ceil_div(last, 8)), last}))
        errors = Scale(
            "error", [1e-8, 1e-6, 1e-4, 1e-2, 1, 100], "{:g}".format, log=True
        )
        axes = Axes(picture, (70, top + 56, 680, 150), layers, errors)
        axes.line([0, last], [self.tolerance] * 2, GREY, dashed=True)
        axes.line(range(len(self.errors)), self.errors, RED)
        axes.line(range(len(self.drift)), self.drift, BLUE)
        return picture

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self.picture()._repr_mimebundle_()
