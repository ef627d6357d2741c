"""Edits host code's IR, so that the runtime knows its line and sees its accesses."""

import re
from collections.abc import Mapping, Sequence

from ..cpu.ir import GLOBAL, Module, split
from .device_code import user_place
from .files import Files, Place

_LOCAL = r"%[\w.]+"
_ACCESS = re.compile(r"  (?:%\S+ = )?(load|store)(?: volatile)? (?!atomic)(.*)")
_CALL = re.compile(rf"  (?:%\S+ = )?(?:\w+ )?(?:call|invoke) (?:.*?({GLOBAL})\((.*))?")
_DIVISION = re.compile(r"  %\S+ = [su](div|rem) ")
_STEP = re.compile(rf"  ({_LOCAL}) = getelementptr .*?, ptr ({_LOCAL}|{GLOBAL}),")
# An argument, after its type and its attributes.
_VALUE = re.compile(r"(?:inttoptr|getelementptr) .*|\S+$")
# The C library's functions that take arrays, with the one that each writes, if any.
_LIBRARY = {
    "memcpy": 0,
    "memmove": 0,
    "memset": 0,
    "strcpy": 0,
    "fread": 0,
    "qsort": 0,
    "fwrite": None,
    "memcmp": None,
    "strcmp": None,
    "strlen": None,
    "puts": None,
}
# What the runtime or the C library has, though the names are those of C++.
_NOT_CPP = {"@_Znwm", "@_Znam", "@_Znwy", "@_Znay", "@_ZdlPv", "@_ZdaPv"}
_CPP = re.compile(r"@(_Z|__gxx_|__cxa_(?!atexit)|__dynamic_cast)")

_HELPERS = """
@mk_place = external thread_local global i32
declare void @mk_host_touches(i64, i64, i1 zeroext) nounwind
define internal void @mk_check(ptr %p, i64 %bytes, i1 %writes) alwaysinline nounwind {{
  %address = ptrtoint ptr %p to i64
  %offset = sub i64 %address, {start}
  %is_cudas = icmp ult i64 %offset, {size}
  br i1 %is_cudas, label %ask, label %done
ask:
  call void @mk_host_touches(i64 %address, i64 %bytes, i1 zeroext %writes) cold
  br label %done
done:
  ret void
}}
"""


def needs_cpp_library(modules: Sequence[Module]) -> bool:
    used = set()
    defined = set(_NOT_CPP)
    for module in modules:
        used |= {*module.declarations, *module.variables}
        defined |= module.functions.keys()
        defined |= {name for name, each in module.variables.items() if each.value}
    return any(map(_CPP.match, used - defined))


def with_managed_at(text: str, addresses: Mapping[str, int]) -> str:
    """Moves each `__managed__` variable to its address, which kernels can reach too."""
    text = re.sub(r"^@llvm\.global\.annotations = .*\n", "", text, flags=re.M)
    for symbol, address in addresses.items():
        name = re.escape(f"@{symbol}")
        text = re.sub(rf"^{name} = .*\n", "", text, flags=re.M)
        text = re.sub(
            rf"(?<= ){name}(?![\w.$])", f"inttoptr (i64 {address} to ptr)", text
        )
    return text


class Instrumenter:
    """Adds two things to host code.

    Before a line of the user's does anything that can go wrong, its number in `places`
    goes into `mk_place`. And an access to `watched`, which is all of CUDA's memory,
    calls the runtime first.
    """

    def __init__(self, files: Files, watched: range) -> None:
        self.files = files
        self.watched = watched
        self.places = {Place("", 0): 0}

    def instrumented(self, text: str, module: Module) -> str:
        out = []
        private: set[str] = set()  # Pointers to the function's own variables.
        is_stub = False  # A kernel's stub has the kernel's line, and not the launch's.
        for line in text.replace("\n          to label", " to label").split("\n"):
            if line.startswith("define"):
                private = set()
                is_stub = "__device_stub__" in line
            elif local := re.match(rf"  ({_LOCAL}) = alloca ", line):
                private.add(local[1])
            elif step := _STEP.match(line):
                if step[2] in private or step[2].startswith("@"):
                    private.add(step[1])
            elif line.startswith("  ") and not is_stub:
                out += self._before(line, module, private)
            out.append(line)
        out.append(_HELPERS.format(start=self.watched.start, size=len(self.watched)))
        return "\n".join(out)

    def _before(self, line: str, module: Module, private: set[str]) -> list[str]:
        touched = []
        can_fail = bool(_DIVISION.match(line))
        if access := _ACCESS.match(line):
            value, pointer, *_ = split(access[2])
            size = _size_of(split(value, " ")[0])
            touched = [(pointer.removeprefix("ptr "), size, access[1] == "store")]
        elif call := _CALL.match(line):
            touched = _arrays_of(call[1] or "", call[2] or "")
            can_fail = not (call[1] or "").startswith("@llvm.")

        added = [
            f"  call void @mk_check(ptr {pointer}, i64 {size}, i1 {int(writes)})"
            for pointer, size, writes in touched
            if pointer not in private and not pointer.startswith("@")
        ]
        if (added or can_fail) and (place := user_place(module, line, self.files)):
            number = self.places.setdefault(place, len(self.places))
            added.insert(0, f"  store volatile i32 {number}, ptr @mk_place")
        return added


def _size_of(type_: str) -> str:
    """The bytes of a number or a pointer. Of anything else, the first is checked."""
    sizes = {"i16": 2, "i32": 4, "float": 4, "i64": 8, "double": 8, "ptr": 8}
    return str(sizes.get(type_, 1))


def _arrays_of(callee: str, rest: str) -> list[tuple[str, str, bool]]:
    """What a call of the C library touches: a pointer, its bytes, and if it writes."""
    name = callee.removeprefix("@").removeprefix("llvm.").split(".")[0]
    if name not in _LIBRARY:
        return []
    arguments = split(split(f"({rest}", " ")[0].removesuffix(",")[1:-1])
    values = [_VALUE.findall(argument)[0] for argument in arguments]
    size = values[2] if name.startswith("mem") else "1"
    return [
        (value, size, index == _LIBRARY[name])
        for index, (argument, value) in enumerate(zip(arguments, values, strict=True))
        if argument.startswith("ptr ")
    ]
