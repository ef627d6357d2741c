"""Keeps a cell's old kernels from running on after the cell has changed."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from anycuda.source.scanner import without_comments

from ...runtime import Kernel

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

_GONE = "The old {} is gone, since this cell did not make it again."


@dataclass(frozen=True)
class _Made:
    kernel: Kernel
    cell_id: str | None


class CellKernels:
    """The variables that `%%cuda` cells have made, and which cell made each.

    JupyterLab says which cell it runs. A terminal or a script does not, and there only
    the names in a cell's source can tell what it replaces.
    """

    def __init__(self, shell: "InteractiveShell") -> None:
        self._namespace = shell.user_ns
        self._made: dict[str, _Made] = {}
        self._cell_id: str | None = None
        self._deleted: list[str] = []
        shell.events.register("pre_run_cell", self._cell_starts)
        shell.events.register("post_run_cell", self._cell_ends)

    def _alive(self) -> dict[str, _Made]:
        """The variables that the reader has not since given another value."""
        return {
            variable: made
            for variable, made in self._made.items()
            if self._namespace.get(variable) is made.kernel
        }

    def _delete(self, variable: str) -> None:
        del self._namespace[variable], self._made[variable]

    def _cell_starts(self, info: "ExecutionInfo") -> None:
        self._cell_id = getattr(info, "cell_id", None)
        self._deleted = [
            variable
            for variable, made in self._alive().items()
            if self._cell_id and made.cell_id == self._cell_id
        ]
        for variable in self._deleted:
            self._delete(variable)

    def _cell_ends(self, result: object) -> None:
        for variable in self._deleted:
            if variable not in self._namespace:
                _say(_GONE.format(variable))
        self._cell_id = None
        self._deleted = []

    def assign(
        self, source: str, kernels: Mapping[str, Kernel], has_failed: bool
    ) -> None:
        """Gives each kernel its variable, and deals with those that it may replace."""
        code = without_comments(source)
        old = {
            variable: made.kernel
            for variable, made in self._alive().items()
            if has_failed or not (self._cell_id and made.cell_id)
        }
        replaced = {old[variable].source for variable in old.keys() & kernels.keys()}
        for variable, kernel in old.items():
            if variable in kernels or kernel.source == source:
                continue
            is_named = re.search(rf"\b{variable}\s*\(", code)
            if is_named and has_failed:
                self._delete(variable)
                _say(_GONE.format(variable))
            elif is_named or kernel.source in replaced:
                _say(f"This cell does not make {variable}, which is still the old one.")
        self._namespace.update(kernels)
        for variable, kernel in kernels.items():
            self._made[variable] = _Made(kernel, self._cell_id)


def _say(notice: str) -> None:
    print(notice, file=sys.stderr)
