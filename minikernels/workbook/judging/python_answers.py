"""Runs an answer that is written in Python."""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ...runtime import KernelError
from .explaining import Wrong

IMPORTS = "import numpy as np\n\nimport minikernels as mk\n"
_FILE = "<answer>"
_MOST_LINES = 20_000


def defined_in(source: str, name: str, imports: str = IMPORTS) -> object:
    """Runs an answer after `imports`, and gives its variable of this name, or None."""
    names: dict[str, object] = {}
    exec(imports, names)
    with running_an_answer():
        tree = ast.parse(source, _FILE)
        _line_up_cuda(tree)
        exec(compile(tree, _FILE, "exec", dont_inherit=True), names)
    return names.get(name)


@contextmanager
def running_an_answer() -> Iterator[None]:
    """Inside the `with`, any error raises `Wrong`, and so does an endless loop."""
    try:
        with _lines_limited():
            yield
    except Wrong:
        raise
    except (Exception, SystemExit) as error:
        raise Wrong(_explained(error)) from None


def _line_up_cuda(tree: ast.AST) -> None:
    """Pads each string of CUDA, so that a finding's line number is the answer's."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Assign | ast.Call):
            continue
        for text in ast.iter_child_nodes(node):
            if isinstance(text, ast.Constant) and isinstance(text.value, str):
                if "__global__" in text.value:
                    text.value = "\n" * (text.lineno - 1) + text.value
            elif isinstance(text, ast.JoinedStr) and "__global__" in ast.dump(text):
                padding = ast.Constant("\n" * (text.lineno - 1))
                text.values.insert(0, ast.copy_location(padding, text))


def _explained(error: BaseException) -> str:
    """An error, with the line of the answer that it came from."""
    if isinstance(error, KernelError):  # It names a line of the kernel itself.
        return str(error)
    if isinstance(error, SyntaxError) and error.filename == _FILE:
        return f"Line {error.lineno}: {type(error).__name__}: {error.msg}"
    message = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == _FILE:
            return f"Line {frame.lineno}: {message}"
    return message


@contextmanager
def _lines_limited() -> Iterator[None]:
    """Stops an answer whose loop does not end."""
    left = _MOST_LINES
    before = sys.gettrace()

    def count(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal left
        if frame.f_code.co_filename != _FILE:
            return None
        left -= 1
        if left < 0:
            raise TimeoutError(
                f"the program is still going after {_MOST_LINES:,} lines."
                " Does its loop end?"
            )
        return count

    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)
