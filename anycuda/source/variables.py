"""The `__device__` and `__constant__` variables that the kernels of a source share."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Protocol

from .scanner import items_of
from .unit import Source


class Loaded(Protocol):
    """The variables in one GPU's memory."""

    def changed(self) -> dict[str, bytes]: ...

    def write(self, values: Mapping[str, bytes]) -> None: ...


class Variables:
    """The bytes of each variable that has been written, by its name.

    The CPU device and the X-ray read them before a launch, and write them after it. A
    GPU keeps them in its own memory, so that a launch there copies nothing.
    """

    def __init__(self) -> None:
        self.values: dict[str, bytes] = {}
        self.on_gpus: dict[object, Loaded] = {}  # By device.

    def read(self) -> dict[str, bytes]:
        for module in list(self.on_gpus.values()):
            self.values |= module.changed()
        return self.values

    def write(self, values: Mapping[str, bytes]) -> None:
        """Sets variables by name. A value shorter than its variable fills the start."""
        if not values:
            return
        for name, data in values.items():
            self.values[name] = data + self.values.get(name, b"")[len(data) :]
        for module in list(self.on_gpus.values()):
            module.write(values)


def name_of(symbol: str) -> str:
    """A variable's name in the source, such as "blur::weights", from a compiler's.

    A function's static variable keeps its symbol, on which the compilers agree.
    """
    if not (mangled := re.fullmatch(r"_Z(?:N(\w+)E|(L\w+))", symbol)):
        return symbol
    rest = mangled[1] or mangled[2]
    parts = []
    while length := re.match(r"L?(\d+)", rest):
        end = length.end() + int(length[1])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    named = [each for each in parts if not each.startswith(("_INTERNAL_", "_GLOBAL__"))]
    return symbol if rest else "::".join(named)


@lru_cache(maxsize=256)
def why_unfilled(source: Source, name: str) -> str | None:
    """Why the source alone does not give a variable its value, if it does not."""
    word = rf"\b{re.escape(name.split('::')[-1])}\b"
    texts = [source.text, *dict(source.headers).values()]
    items = [item for text in texts for item in items_of(text) if not item.is_function]
    declared = " ".join(item.code for item in items if re.search(word, item.code))
    subscripts = r"\s*(?:\[[^\]]*\]\s*)*"

    fills = [
        rf"ToSymbol\w*\s*\([\s(&\w:]*{word}",
        rf"GetSymbolAddress\s*\([^,]*,[\s\w:]*{word}",
    ]
    if "__managed__" in declared:  # Host code uses it as any other variable.
        fills += [rf"{word}{subscripts}=(?!=)", rf"\w\s*\([\s&]*{word}\s*,"]
    if re.search("|".join(fills), source.host_code()):
        return "the host code that would fill it was left out"
    if re.search(rf"__constant__[^;=]*{word}{subscripts}[,;]", declared):
        return "nothing has filled it"
    return None
