"""Just enough of LLVM's text form to edit what clang makes of a kernel at -O0."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from .arena import round_up

GLOBAL = r'@(?:[\w.$]+|"[^"]*")'
ALLOCA = re.compile(r"= alloca (.*), align (\d+)")
# What follows the pointer of an atomic access.
ORDERINGS = (
    r"(?: syncscope\(\S*\))?(?: (?:monotonic|acquire|release|acq_rel|seq_cst))*$"
)
# CUDA's address spaces.
SHARED = 3
CONSTANT = 4
_SCALAR_BYTES = {"ptr": 8, "half": 2, "bfloat": 2, "float": 4, "double": 8}
_VARIABLE = re.compile(rf"({GLOBAL}) = ((?:\w+(?:\(\d\))? )*?)(global|constant) (.*)")


@dataclass
class Variable:
    """A global variable of the IR. A declaration has no `value`.

    `space` is CUDA's address space: 1 global, 3 shared, 4 constant.
    """

    space: int
    type: str
    value: str
    alignment: int
    read_only: bool
    debug: str | None


@dataclass
class Function:
    header: str
    body: list[str]


class Frame(NamedTuple):
    file: str | None
    line: int
    column: int
    function: str


def split(text: str, separator: str = ",") -> list[str]:
    """Splits at the separators that are outside all brackets and strings."""
    parts = []
    depth = 0
    start = 0
    for token in re.finditer(r'"[^"]*"|[][(){}<>]|' + re.escape(separator), text):
        if token[0] in "[({<":
            depth += 1
        elif token[0] in "])}>":
            depth -= 1
        elif token[0] == separator and depth == 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]


def _generic(text: str) -> str:
    """The IR without its pointers' address spaces, since the CPU has only one."""
    text = re.sub(
        rf"addrspacecast \(ptr addrspace\(\d\) ({GLOBAL}) to ptr\)", r"\1", text
    )
    return re.sub(r"ptr addrspace\(\d\)", "ptr", text)


class Module:
    def __init__(self, text: str) -> None:
        self.types: dict[str, str] = {}
        self.variables: dict[str, Variable] = {}
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        self.metadata: dict[str, str] = {}
        self._frames: dict[str, list[Frame]] = {}
        lines = iter(_generic(text).split("\n"))
        for line in lines:
            if line.startswith(("define", "declare")):
                name = re.findall(GLOBAL + r"(?=\()", line)[0]
                if line.startswith("define"):
                    body = takewhile(lambda inside: inside != "}", lines)
                    self.functions[name] = Function(line, list(body))
                else:
                    self.declarations[name] = line
            elif line.startswith("!"):
                name, _, node = line.partition(" = ")
                self.metadata[name] = node
            elif match := _VARIABLE.match(line):
                self.variables[match[1]] = self._variable(*match.groups()[1:])
            elif match := re.match(r"(%.*) = type (.*)", line):
                self.types[match[1]] = match[2]
            elif match := re.match(r"attributes (#\d+) = (.*)", line):
                self.attributes[match[1]] = match[2]
        # Clang takes a static __constant__ for read-only, though the host may fill it.
        for variable in self.variables.values():
            if variable.space == CONSTANT and self._is_declared_mutable(variable):
                variable.read_only = False

    def _is_declared_mutable(self, variable: Variable) -> bool:
        node = self.field(self.field(variable.debug, "var"), "type")
        while self.field(node, "tag") in ("DW_TAG_array_type", "DW_TAG_typedef"):
            node = self.field(node, "baseType")
        return node is not None and self.field(node, "tag") != "DW_TAG_const_type"

    @staticmethod
    def _variable(qualifiers: str, mutability: str, rest: str) -> Variable:
        definition, *extras = split(rest)
        type_, *value = split(definition, " ")
        tail = dict(extra.split(" ", 1) for extra in extras if " " in extra)
        space = re.search(r"addrspace\((\d)\)", qualifiers)
        is_set_by_host = "externally_initialized" in qualifiers
        return Variable(
            space=int(space[1]) if space else 0,
            type=type_,
            value=" ".join(value),
            alignment=int(tail.get("align", 1)),
            read_only=mutability == "constant" and not is_set_by_host,
            debug=tail.get("!dbg"),
        )

    def reachable(self, roots: Iterable[str]) -> set[str]:
        """The global names that the roots use, directly or not."""
        reached = set()
        waiting = list(roots)
        while waiting:
            if (name := waiting.pop()) not in reached:
                reached.add(name)
                if name in self.functions:
                    waiting += re.findall(GLOBAL, "\n".join(self.functions[name].body))
                elif name in self.variables:
                    waiting += re.findall(GLOBAL, self.variables[name].value)
        return reached

    def keep_only(self, roots: Iterable[str]) -> None:
        """Drops all that the roots cannot reach, such as the source's other kernels."""
        reached = self.reachable(roots)
        for table in (self.variables, self.functions, self.declarations):
            for name in table.keys() - reached:
                del table[name]

    def layout(self, type_: str) -> tuple[int, int]:
        """A type's size and alignment in bytes."""
        if type_ in self.types:
            return self.layout(self.types[type_])
        if match := re.fullmatch(r"([\[<])(\d+) x (.*)[\]>]", type_):
            element_size, alignment = self.layout(match[3])
            size = int(match[2]) * element_size
            is_vector = match[1] == "<"
            return size, (size if is_vector else alignment)
        if match := re.fullmatch(r"(<?)\{(.*)\}>?", type_):
            is_packed = match[1] == "<"
            end = 0
            widest = 1
            for field in filter(None, split(match[2])):
                size, alignment = self.layout(field)
                if is_packed:
                    alignment = 1
                end = round_up(end, alignment) + size
                widest = max(widest, alignment)
            return round_up(end, widest), widest
        size = _SCALAR_BYTES.get(type_) or round_up(int(type_[1:]), 8) // 8
        return size, size

    def field(self, node: str | None, name: str) -> str | None:
        """One field of a metadata node, without its quotes."""
        fields = self.metadata.get(node or "", "")
        match = re.search(rf'\b{name}: ("[^"]*"|[^,)]+)', fields)
        return match[1].strip('"') if match else None

    def frames(self, instruction: str) -> list[Frame]:
        """Where an instruction stands, and then where each inlined call does."""
        match = re.search(r"!dbg (!\d+)", instruction)
        return self._frames_from(match[1] if match else None)

    def _frames_from(self, node: str | None) -> list[Frame]:
        if node is None:
            return []
        if node not in self._frames:
            scope = self.field(node, "scope")
            file = self.field(self.field(scope, "file"), "filename")
            while "DILexicalBlock" in self.metadata.get(scope or "", ""):
                scope = self.field(scope, "scope")
            line = int(self.field(node, "line") or 0)
            column = int(self.field(node, "column") or 0)
            frame = Frame(file, line, column, self.field(scope, "name") or "")
            callers = self._frames_from(self.field(node, "inlinedAt"))
            self._frames[node] = [frame, *callers]
        return self._frames[node]
