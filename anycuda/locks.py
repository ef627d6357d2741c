"""Locks for what threads share: safe in a forked child, and across a GPU's streams."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .backend import Backend


class Lock:
    """A re-entrant lock, whose copies by `pickle` or `fork` start unlocked."""

    def __init__(self) -> None:
        self._free()
        _all.add(self)

    def _free(self) -> None:
        self._lock = threading.RLock()
        self._last_work: Any = None

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *raised: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()

    @contextmanager
    def on(self, backend: Backend) -> Iterator[None]:
        """Holds the lock for work on a device's memory.

        A launch returns before its kernel has run, so the next holder's stream waits
        for this one's work.
        """
        with self:
            if backend.is_capturing():  # Whoever replays a graph decides when it runs.
                yield
                return
            backend.wait_for(self._last_work)
            try:
                yield
            finally:
                self._last_work = backend.mark() or self._last_work


_all: weakref.WeakSet[Lock] = weakref.WeakSet()
# A launch reads and then writes back its host arrays and its kernel's variables, so a
# device's launches take turns.
LOCKS = {"cpu": Lock(), "gpu": Lock()}


def _free_all() -> None:
    """Unlocks every lock in a forked child, which lacks the threads that held them."""
    for lock in _all:
        lock._free()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
