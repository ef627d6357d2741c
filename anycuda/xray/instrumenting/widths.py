"""How wide a GPU's accesses are.

A GPU's compiler believes a cast: `*(float4*)&tile[row][col]` is one access of 16
bytes, and must be aligned as one. Clang remembers that `tile` holds floats and writes
`align 4`, so the cast's type is recovered from the pointers.
"""

import math
import re

from ...cpu.ir import ALLOCA, Function, Module, split

WIDEST = 16
_ALIGNED_STRUCT = re.compile(
    r'DICompositeType\(.*?name: "(\w+).*size: (\d+), align: (\d+)'
)
_ELEMENT_POINTER = re.compile(
    r"getelementptr(?: inbounds| nuw| nusw)* (?:\((.*)\)$|(.*))"
)


class Widths:
    def __init__(self, module: Module, function: Function) -> None:
        self.module = module
        self.made_by = dict(
            line[2:].split(" = ", 1)
            for line in function.body
            if re.match(r"  %[\w.]+ = ", line)
        )
        # What `alignas` says of a struct, by its name and size. The metadata has bits.
        self.declared: dict[tuple[str, int], int] = {}
        for node in module.metadata.values():
            if match := _ALIGNED_STRUCT.search(node):
                name, size, alignment = match.groups()
                self.declared[name, int(size) // 8] = int(alignment) // 8

    def of_value(self, pointer: str, type_: str, alignment: int) -> int:
        """The width of a load or a store.

        A number moves whole, unless it is a field of a packed struct.
        """
        size, natural = self.module.layout(type_)
        is_packed = any(
            self.module.types.get(each, "").startswith("<{")
            for each in self._path(pointer)
        )
        if not is_packed:
            alignment = max(alignment, natural)
        return math.gcd(size, alignment, WIDEST)

    def of_copy(self, sides: list[tuple[str, int]], size: int) -> int:
        """The width of the accesses that copy a struct.

        Each side is a pointer, and the alignment that clang wrote for it.
        """
        alignments = []
        for pointer, alignment in sides:
            if not (path := self._path(pointer)):
                # A pointer of unknown origin has its type's alignment.
                alignments.append(alignment)
            elif struct := self._struct_at(path[-1], size):
                name = re.findall(r"(?:[.:])([A-Za-z_]\w*)", struct.split("<")[0])[-1]
                declared = self.declared.get((name, size), max(alignment, 1))
                return math.gcd(size, declared, WIDEST)
        return math.gcd(size, max(alignments, default=WIDEST), WIDEST)

    def is_mixed(self, pointer: str, size: int) -> bool:
        """Whether it points to a struct of several types, which may hold padding."""
        path = self._path(pointer)
        struct = self._struct_at(path[-1], size) if path else None
        if struct is None:
            return False
        fields = split(self.module.types[struct].strip("<{}>"))
        return len(set(fields)) > 1

    def last_step(self, pointer: str) -> list[str]:
        """The type, the base and the indices from which a pointer was worked out.

        Empty for any other pointer.
        """
        match = _ELEMENT_POINTER.match(self.made_by.get(pointer, pointer))
        if not match:
            return []
        operands = split(match[1] or match[2])
        return [operand for operand in operands if not operand.startswith("!")]

    def _path(self, pointer: str) -> list[str]:
        """The types that a pointer's last step went through, outermost first."""
        if pointer in self.module.variables:
            return [self.module.variables[pointer].type]
        if match := ALLOCA.match(f"= {self.made_by.get(pointer)}"):
            return [match[1]]
        step = self.last_step(pointer)
        path = step[:1]
        for index in step[3:]:
            path.append(self._member(path[-1], index.split()[-1]) or "i8")
        return path

    def _member(self, type_: str, index: str) -> str | None:
        if match := re.fullmatch(r"\[\d+ x (.*)\]", type_):
            return match[1]
        match = re.fullmatch(r"<?\{(.+)\}>?", self.module.types.get(type_, type_))
        return split(match[1])[int(index)] if match else None

    def _struct_at(self, type_: str | None, size: int) -> str | None:
        """The struct of this size with which a value of `type_` starts.

        There is none if the pointer was cast.
        """
        while type_:
            if type_ in self.module.types and self.module.layout(type_)[0] == size:
                return type_
            type_ = self._member(type_, "0")
        return None
