"""SVG pictures and highlighted source, for notebooks."""

from .style import BLUE, GREEN, GREY, INK, MONO, ORANGE, PURPLE, RED
from .svg import WIDGET_VIEW, Picture, widget_view
from .text import counted, escape, highlighted

__all__ = [
    "BLUE",
    "GREEN",
    "GREY",
    "INK",
    "MONO",
    "ORANGE",
    "PURPLE",
    "RED",
    "WIDGET_VIEW",
    "Picture",
    "counted",
    "escape",
    "highlighted",
    "widget_view",
]
