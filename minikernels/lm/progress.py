"""Progress bars, and stopping long work from another thread."""

import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tqdm import tqdm


class Stopped(BaseException):
    """The work was asked to stop. Like a KeyboardInterrupt, it is not an error."""


class _Watcher(NamedTuple):
    show: Callable[[str], None]
    stopping: threading.Event


_watcher: ContextVar[_Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched(show: Callable[[str], None], stopping: threading.Event) -> Iterator[None]:
    """For a widget's thread, which has no cell to draw in, and cannot be interrupted.

    Inside the `with`, a bar's text goes to `show`. Once `stopping` is set, the next
    update of a bar raises `Stopped`.
    """
    token = _watcher.set(_Watcher(show, stopping))
    try:
        yield
    finally:
        _watcher.reset(token)


def check_stop() -> None:
    """Raises `Stopped` if this thread's work has been asked to stop."""
    watcher = _watcher.get()
    if watcher and watcher.stopping.is_set():
        raise Stopped


def progress(what: str, total: int, delay: float = 2, **options: Any) -> tqdm:
    """A bar that appears after `delay` seconds, and goes at the end.

    It is drawn in a notebook's cell, or on stderr if that is a terminal.
    """
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if watcher := _watcher.get():
        options |= {"file": _Line(watcher.show), "position": 0}
    elif kernel := getattr(shell, "kernel", None):
        # A tool that runs a notebook offers no keyboard, and would store every redraw.
        is_watched = kernel.get_parent().get("content", {}).get("allow_stdin", True)
        options |= {"file": _Line(_InCell()), "position": 0, "disable": not is_watched}
    else:
        options |= {"disable": None}  # This is tqdm's "unless it is a terminal".
    return _Bar(desc=what, total=total, delay=delay, leave=False, **options)


class _Bar(tqdm):
    def update(self, n: float | None = 1) -> bool | None:
        check_stop()
        return super().update(n)


class _Line(io.TextIOBase):
    """A file that hands each redraw of a bar to `show`."""

    encoding = "utf-8"

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def write(self, text: str) -> int:
        self._show(text.strip())
        return len(text)


class _InCell:
    """Shows a text in place of the last. A bar on stderr would leave a red strip."""

    _handle: Any = None

    def __call__(self, text: str) -> None:
        from IPython.display import display

        shown = {"text/plain": text} if text else {}
        if self._handle:
            self._handle.update(shown, raw=True)
        elif shown:
            self._handle = display(shown, raw=True, display_id=True)
