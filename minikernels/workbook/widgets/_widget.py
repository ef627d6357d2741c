"""A widget is a pure function from settings to a picture, with a control for each."""

from collections.abc import Callable
from typing import Any

from ...drawing import RED, Picture, escape, widget_view
from ...drawing.charts import WIDTH
from ._controls import Control


class Widget:
    """A function that draws a picture, and a control for each of its arguments."""

    def __init__(
        self, function: Callable[..., Picture], controls: dict[str, Control]
    ) -> None:
        self.name = function.__name__
        self.__doc__ = function.__doc__
        self.controls = controls
        self._function = function

    def settings(self, **given: Any) -> dict[str, Any]:
        """Every setting's value: the one given, or else its control's start."""
        for name, value in given.items():
            if name not in self.controls:
                raise TypeError(
                    f"{self.name} has no setting named {name!r};"
                    f" it has {', '.join(self.controls)}"
                )
            if not self.controls[name].allows(value):
                raise ValueError(f"{name} = {value!r} is outside {self.controls[name]}")
        return {name: control.start for name, control in self.controls.items()} | given

    def draw(self, **settings: Any) -> Picture:
        """A still picture."""
        return self._function(**self.settings(**settings))

    def __call__(self, **settings: Any) -> "Panel":
        """The picture under its controls, which start at `settings`."""
        return Panel(self, self.settings(**settings))


def widget(**controls: Control) -> Callable[[Callable[..., Picture]], Widget]:
    """Makes a widget of a function, with a control for each of its arguments."""
    return lambda function: Widget(function, controls)


class Panel:
    """A widget on a page.

    A notebook that is not running shows its first picture instead.
    """

    def __init__(self, source: Widget, settings: dict[str, Any]) -> None:
        import ipywidgets

        self._source = source
        self._first = source.draw(**settings)
        self.controls = {
            name: each.build(name.replace("_", " "), settings[name])
            for name, each in source.controls.items()
        }
        self.screen = ipywidgets.HTML(self._first.svg())
        for control in self.controls.values():
            control.observe(self._redraw, "value")
        layout = {
            "flex_flow": "row wrap",
            "max_width": f"{WIDTH + 10}px",
            "margin": "0 0 8px 0",
        }
        controls = ipywidgets.Box(list(self.controls.values()), layout=layout)
        self._box = ipywidgets.VBox([controls, self.screen])

    def _redraw(self, _: object) -> None:
        settings = {name: control.value for name, control in self.controls.items()}
        try:
            self.screen.value = self._source.draw(**settings).svg()
        except Exception as error:
            # Jupyter would hide it in a log, and the picture would just seem stuck.
            message = escape(f"{type(error).__name__}: {error}")
            self.screen.value = f'<span style="color:{RED}">{message}</span>'

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return widget_view(self._box) | self._first._repr_mimebundle_()
