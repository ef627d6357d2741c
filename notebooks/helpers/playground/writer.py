"""The thread that a playground writes in, and what stops it from outside."""

import sys
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from IPython.core.getipython import get_ipython

_writers: WeakSet["Writer"] = WeakSet()


class Writer:
    """Works in a thread, so that the notebook can hear the Stop button.

    The work must end soon after `stopping` is set.
    """

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._thread = threading.Thread()
        _writers.add(self)
        _listen_for_interrupts()

    @property
    def has_thread(self) -> bool:
        """Not on Colab, which shows no change that a thread makes to a widget."""
        return "google.colab" not in sys.modules

    def start(self, work: Callable[[], None]) -> None:
        self.stopping.clear()
        if self.has_thread:
            self._thread = threading.Thread(target=work, daemon=True)
            self._thread.start()
        else:
            work()

    def wait(self) -> None:
        try:
            if self._thread.is_alive():
                self._thread.join()
        except KeyboardInterrupt:
            self.stopping.set()
            raise


def stop_all(*_: object) -> None:
    for writer in list(_writers):
        writer.stopping.set()


def _listen_for_interrupts() -> None:
    """Makes Jupyter's Interrupt stop every writer, whether or not a cell is running."""
    shell = get_ipython()
    if shell and (kernel := getattr(shell, "kernel", None)):
        # The kernel gives SIGINT to this between cells, where it would ignore it.
        kernel.saved_sigint_handler = stop_all
        shell.events.register("post_run_cell", _stop_if_interrupted)


def _stop_if_interrupted(result: Any) -> None:
    if result and isinstance(result.error_in_exec, KeyboardInterrupt):
        stop_all()
