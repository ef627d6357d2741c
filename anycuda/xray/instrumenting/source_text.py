"""What the user wrote, at the place that the compiler gives for an instruction.

The IR does not keep three things that the X-ray needs: whether a jump was a `return`,
whether a copy was a call of `memcpy`, and how an element was spelled.
"""

import re
from functools import cache
from pathlib import PureWindowsPath

from ...cpu.ir import Module
from ...source.scanner import without_comments
from ...source.unit import MAIN_FILE, Source

_RETURN = re.compile(r"return\s*;")
_MEMORY_CALL = re.compile(r"\w*mem(cpy|move|set)\b")
_SUBSCRIPT = r"\[(?:[^][]|\[[^][]*\])*\]"
_ELEMENT = re.compile(rf"(?:(?:[\w.]|->)+(?:{_SUBSCRIPT})+)+", re.ASCII)


class SourceText:
    """The kernel's source and the headers that it includes, but not CUDA's own."""

    def __init__(self, module: Module, source: Source) -> None:
        self._module = module
        files = [(MAIN_FILE, source.text), *source.headers]
        self._lines = {name: text.split("\n") for name, text in files}

    def holds(self, instruction: str) -> bool:
        """Whether the instruction comes from these files."""
        return self._place(instruction) is not None

    def built_in_frames(self, instruction: str) -> int:
        """How many of an instruction's innermost frames are in CUDA's own functions."""
        files = [_name_of(frame.file) for frame in self._module.frames(instruction)]
        own = (depth for depth, file in enumerate(files) if file in self._lines)
        return next(own, len(files))

    def is_return(self, instruction: str) -> bool:
        return bool(_RETURN.match(without_comments(self.at(instruction))))

    def is_memory_call(self, instruction: str) -> bool:
        return bool(_MEMORY_CALL.match(self.at(instruction)))

    def element(self, instruction: str) -> str | None:
        """The subscripted array that starts there, such as `tile[row][col + 1]`."""
        match = _ELEMENT.match(self.at(instruction))
        return match[0] if match else None

    def at(self, instruction: str) -> str:
        """The text from where the instruction starts to the end of its line."""
        place = self._place(instruction)
        if place is None:
            return ""
        file, line, column = place
        if not 1 <= line <= len(self._lines[file]):
            return ""
        # The compiler counts columns in bytes.
        text = self._lines[file][line - 1].encode()
        return text[max(column - 1, 0) :].decode(errors="replace")

    def _place(self, instruction: str) -> tuple[str, int, int] | None:
        frames = self._module.frames(instruction)
        if not frames:
            return None
        path, line, column, _ = frames[0]
        file = _name_of(path)
        return (file, line, column) if file in self._lines else None


@cache
def _name_of(path: str | None) -> str:
    return PureWindowsPath(path or "").name  # It splits at either kind of slash.
