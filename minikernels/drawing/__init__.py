"""Pictures and colours for widgets, from `anycuda.drawing`."""

from anycuda.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MONO,
    ORANGE,
    PURPLE,
    RED,
    WIDGET_VIEW,
    Picture,
    counted,
    escape,
    highlighted,
    widget_view,
)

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
