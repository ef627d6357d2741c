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
    found = members(__name__, Widget)
    # A module is an attribute of this package too, and would hide the widget.
    if hidden := found.keys() & globals().keys():
        raise ValueError(f"a widget and a module are both named {min(hidden)!r}")
    return found


def __getattr__(name: str) -> Any:
    if name == "ALL":
        return _all()
    if name.startswith("_") or name not in _all():
        raise AttributeError(f"there is no widget named {name!r}")
    return _all()[name]


def __dir__() -> list[str]:
    return [*__all__, "ALL", *_all()]
