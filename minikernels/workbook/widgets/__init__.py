"""The book's widgets.

`widgets.temperature()` shows one, and `widgets.ALL` has them all by name.

They are written in the installed book's folder `widgets`. Each module there whose name
has no leading underscore is searched, when the first widget is asked for.
"""

from functools import cache
from typing import Any

from ..book import NOTEBOOKS, members
from ._controls import Choice, Slider, Toggle
from ._widget import Widget, widget

__all__ = ["Choice", "Slider", "Toggle", "Widget", "widget"]

__path__.append(str(NOTEBOOKS / "widgets"))


@cache
def _all() -> dict[str, Widget]:
    return members(__name__, Widget)


def __getattr__(name: str) -> Any:
    if name == "ALL":
        return _all()
    if name.startswith("_") or name not in _all():
        raise AttributeError(f"there is no widget named {name!r}")
    return _all()[name]


def __dir__() -> list[str]:
    return [*__all__, "ALL", *_all()]
