"""Axes and legends on a `Picture`."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .style import GREY
from .svg import Picture

WIDTH = 780


@dataclass(frozen=True)
class Scale:
    """One axis. It runs from its first tick to its last."""

    label: str
    ticks: Sequence[float]
    written: Callable[[float], str] = "{:,g}".format
    log: bool = False

    def fraction(self, value: float) -> float:
        """How far along the axis a value lies.

        What is off an end is drawn at that end.
        """
        start, end = self.ticks[0], self.ticks[-1]
        value = min(max(float(value), min(start, end)), max(start, end))
        if self.log:
            return math.log(value / start) / math.log(end / start)
        return (value - start) / (end - start)


class Axes:
    """A plot in the box (left, top, width, height).

    Labels take 55 pixels to its left, 40 below and 20 above.
    """

    def __init__(
        self,
        picture: Picture,
        box: tuple[float, float, float, float],
        across: Scale,
        up: Scale,
    ) -> None:
        self.picture = picture
        self.across = across
        self.up = up
        self.left, self.top, self.width, self.height = box
        bottom = self.top + self.height
        right = self.left + self.width
        for tick in up.ticks:
            y = self.y(tick)
            picture.box(self.left, y, self.width, 1, GREY, opacity=0.25)
            picture.text(self.left - 6, y + 4, up.written(tick), "end", size=11)
        for tick in across.ticks:
            x = self.x(tick)
            picture.line([(x, bottom), (x, bottom + 4)])
            picture.text(x, bottom + 17, across.written(tick), "middle", size=11)
        picture.line([(self.left, self.top), (self.left, bottom), (right, bottom)])
        middle = self.left + self.width / 2
        picture.text(middle, bottom + 34, across.label, "middle", size=12)
        picture.text(max(self.left - 40, 2), self.top - 12, up.label, size=12)

    def x(self, value: float) -> float:
        return self.left + self.width * self.across.fraction(value)

    def y(self, value: float) -> float:
        return self.top + self.height * (1 - self.up.fraction(value))

    def line(
        self,
        xs: Iterable[float],
        ys: Iterable[float],
        colour: str,
        *,
        dashed: bool = False,
    ) -> None:
        points = [(self.x(x), self.y(y)) for x, y in zip(xs, ys, strict=True)]
        self.picture.line(points, colour, width=2, dashed=dashed)

    def dot(self, x: float, y: float, colour: str, label: str = "") -> None:
        self.picture.dot(self.x(x), self.y(y), colour)
        if not label:
            return
        if self.across.fraction(x) > 0.75:  # There is no room on the right.
            self.picture.text(self.x(x) - 9, self.y(y) - 7, label, "end")
        else:
            self.picture.text(self.x(x) + 9, self.y(y) - 7, label)


def legend(
    picture: Picture,
    x: float,
    y: float,
    entries: dict[str, str],
    opacity: float | dict[str, float] | None = None,
) -> None:
    """One row of labels, each after a square of its colour.

    `opacity` is that of the shapes that they name: one for all, or one for each colour.
    """
    for label, colour in entries.items():
        shade = opacity.get(colour) if isinstance(opacity, dict) else opacity
        picture.box(x, y - 10, 11, 11, colour, opacity=shade, stroke=colour)
        picture.text(x + 16, y, label, size=12)
        x += 34 + 6 * len(label)
