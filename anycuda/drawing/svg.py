"""Small SVG pictures, and how they show themselves in a notebook.

Text is drawn in `currentColor`, so that a live picture follows the notebook's theme.
Coordinates are whole pixels, so that a difference in a float's last bit does not change
a picture.
"""

import base64
from collections.abc import Iterable
from typing import Any

from .style import GREY, INK, MONO, SANS
from .text import escape

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

_WHITE = '<rect width="100%" height="100%" fill="#fff"/>'
# An image cannot see the page's colours, only its colour scheme, and some browsers tell
# it the system's instead. With a background of its own it is legible in either case.
_IF_DARK = (
    "<style>@media (prefers-color-scheme:dark){.minikernels-still{color:#ddd}"
    '.minikernels-still>[width="100%"]{fill:#111}}</style>'
)


class Picture:
    """A drawing, and a `summary` that says the same in words."""

    def __init__(self, width: int, height: int, summary: str = "") -> None:
        self.width = width
        self.height = height
        self.summary = summary
        self._shapes: list[str] = []

    def _add(self, tag: str, inside: str = "", **attributes: object) -> None:
        written = " ".join(
            f'{name.replace("_", "-")}="{value}"'
            for name, value in attributes.items()
            if value is not None
        )
        if inside:
            self._shapes.append(f"<{tag} {written}>{inside}</{tag}>")
        else:
            self._shapes.append(f"<{tag} {written}/>")

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: str | None,
        *,
        stroke: str | None = None,
        opacity: float | None = None,
        tip: str = "",
    ) -> None:
        self._add(
            "rect",
            f"<title>{escape(tip)}</title>" if tip else "",
            x=round(x),
            y=round(y),
            width=round(x + width) - round(x),
            height=round(y + height) - round(y),
            fill=fill or "none",
            stroke=stroke,
            fill_opacity=opacity,
        )

    def line(
        self,
        points: Iterable[tuple[float, float]],
        colour: str = GREY,
        *,
        width: float = 1,
        dashed: bool = False,
    ) -> None:
        self._add(
            "polyline",
            points=" ".join(f"{round(x)},{round(y)}" for x, y in points),
            fill="none",
            stroke=colour,
            stroke_width=width,
            stroke_dasharray="4 3" if dashed else None,
        )

    def arrow(
        self, x: float, y: float, to_x: float, to_y: float, colour: str = GREY
    ) -> None:
        # As complex numbers, since a product of them turns and scales a direction.
        tip = complex(to_x, to_y)
        back = complex(x - to_x, y - to_y)
        head = [tip + back / abs(back) * barb for barb in (7 + 4j, 0, 7 - 4j)]
        self.line([(x, y), (to_x, to_y)], colour, width=1.5)
        self.line([(point.real, point.imag) for point in head], colour, width=1.5)

    def dot(self, x: float, y: float, colour: str, radius: int = 5) -> None:
        self._add("circle", cx=round(x), cy=round(y), r=radius, fill=colour)

    def text(
        self,
        x: float,
        y: float,
        text: object,
        anchor: str = "start",
        *,
        size: int | None = None,
        colour: str | None = None,
        bold: bool = False,
        mono: bool = False,
    ) -> None:
        """Writes text on the baseline `y`. `anchor` is "start", "middle" or "end"."""
        self._add(
            "text",
            escape(text) or " ",
            x=round(x),
            y=round(y),
            text_anchor=None if anchor == "start" else anchor,
            font_size=size,
            fill=colour,
            font_weight="bold" if bold else None,
            font_family=MONO if mono else None,
        )

    def svg(self) -> str:
        """The SVG for use inside a page, whose colour of text it takes."""
        return self._svg('style="max-width:100%;height:auto"', "")

    def still(self) -> str:
        """The SVG for use as an image: on white, or on black where the page is dark."""
        return self._svg('class="minikernels-still" color="#222"', _IF_DARK + _WHITE)

    def _svg(self, look: str, background: str) -> str:
        label = escape(self.summary.replace("\n", " "))
        shapes = "".join(self._shapes)
        return (
            '<svg xmlns="http://www.w3.org/2000/svg"'
            f' width="{self.width}" height="{self.height}"'
            f' viewBox="0 0 {self.width} {self.height}" {look}'
            f' role="img" aria-label="{label}"'
            f' font-family="{SANS}" font-size="13" fill="{INK}">'
            f"{background}{shapes}</svg>"
        )

    def image(self) -> str:
        """An HTML image, which even an untrusted notebook shows."""
        data = base64.b64encode(self.still().encode()).decode()
        label = escape(self.summary)
        return f'<img alt="{label}" src="data:image/svg+xml;base64,{data}">'

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {"image/svg+xml": self.still(), "text/plain": self.summary}


def widget_view(widget: Any) -> dict[str, Any]:
    """The part of an output that a running notebook prefers to all the others."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {WIDGET_VIEW: view}
