"""Finds reads of local variables that have no value yet, with a flag for each byte."""

import re

from ...cpu.ir import Function, Module
from ...cpu.lowering import IMPORT, source_line
from ...source.unit import MAIN_FILE
from .source_text import SourceText

HELPERS = f"""
define void @mk_mark(ptr %flags, ptr %start, i64 %bytes, ptr %p, i64 %size, i8 %to) {{
  %at = ptrtoint ptr %p to i64
  %first = ptrtoint ptr %start to i64
  %offset = sub i64 %at, %first
  %end = add i64 %offset, %size
  %starts = icmp ult i64 %offset, %bytes
  %ends = icmp ule i64 %end, %bytes
  %inside = and i1 %starts, %ends
  br i1 %inside, label %mark, label %done
mark:
  %flag = getelementptr i8, ptr %flags, i64 %offset
  call void @llvm.memset.p0.i64(ptr %flag, i8 %to, i64 %size, i1 false)
  br label %done
done:
  ret void
}}
define void @mk_checked_mark(ptr %flags, ptr %start, i64 %bytes, ptr %p, i32 %site) {{
  %at = ptrtoint ptr %p to i64
  %first = ptrtoint ptr %start to i64
  %offset = sub i64 %at, %first
  %inside = icmp ult i64 %offset, %bytes
  br i1 %inside, label %look, label %done
look:
  %flag = getelementptr i8, ptr %flags, i64 %offset
  %byte = load i8, ptr %flag
  %unset = icmp eq i8 %byte, 1
  br i1 %unset, label %report, label %done
report:
  call void {IMPORT}mk_reads_unset(i64 %offset, i32 %site)
  br label %done
done:
  ret void
}}
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
"""


class Unset:
    """Adds checks for unset variables to `out`, as a function is rewritten.

    `finish` takes back those that could be false alarms.
    """

    def __init__(
        self,
        module: Module,
        function: Function,
        source_text: SourceText,
        out: list[str],
    ) -> None:
        self.module = module
        self.source_text = source_text
        self.out = out
        self.sizes: dict[str, int] = {}
        # By variable, and by the value that a checked load gives.
        self.added: dict[str, list[int]] = {}
        self.dropped: set[str] = set()
        # `if (lane == 0) x = ...; x = __shfl_sync(mask, x, 0)` hands over values that
        # nobody will use.
        self.shuffles = {
            frame.line
            for instruction in function.body
            if "#dbg_declare" in instruction
            and self._function_of(instruction).startswith("__shfl")
            for frame in module.frames(f"!dbg {instruction.split()[-1]}")
            if frame.file == MAIN_FILE
        }

    def write(
        self, variable: str, type_: str, pointer: str, size: int | str, instruction: str
    ) -> None:
        # Clang fills a variable that it has no value for with a pattern, and annotates
        # that store.
        is_fill = "!annotation" in instruction
        if is_fill and pointer == variable and self.source_text.holds(instruction):
            self.sizes[variable] = self.module.layout(type_)[0]
        if variable in self.sizes:
            arguments = f"ptr {pointer}, i64 {size}, i8 {int(is_fill)}"
            self._add("mk_mark", variable, arguments)

    def watches(self, variable: str, instruction: str) -> bool:
        if variable not in self.sizes:
            return False
        return source_line(self.module, instruction) not in self.shuffles

    def read(self, variable: str, pointer: str, site: int, value: str | None) -> None:
        if value:
            self.added[value] = [len(self.out)]
        self._add("mk_checked_mark", variable, f"ptr {pointer}, i32 {site}")

    def drop(self, name: str) -> None:
        """Stops watching a variable or a value.

        A variable may be written through an unknown pointer, and a value may be only
        passed along.
        """
        self.dropped.add(name)

    def finish(self) -> list[str]:
        unwanted = {
            index for name in self.dropped for index in self.added.get(name, [])
        }
        flags = [
            f"  {self._flags(variable)} = alloca [{size} x i8], align 1"
            for variable, size in self.sizes.items()
            if variable not in self.dropped
        ]
        kept = [line for index, line in enumerate(self.out) if index not in unwanted]
        return flags + kept

    def _function_of(self, declaration: str) -> str:
        variable = re.findall(r"!\d+", declaration)[0]
        return self.module.field(self.module.field(variable, "scope"), "name") or ""

    @staticmethod
    def _flags(variable: str) -> str:
        return f"%mk.flags.{variable[1:]}"

    def _add(self, helper: str, variable: str, rest: str) -> None:
        self.added.setdefault(variable, []).append(len(self.out))
        whole = f"ptr {self._flags(variable)}, ptr {variable}"
        size = self.sizes[variable]
        self.out.append(f"  call void @{helper}({whole}, i64 {size}, {rest})")
