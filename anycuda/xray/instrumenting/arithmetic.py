"""Writes hooks into a kernel's IR that count its arithmetic and catch its first NaN."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ...cpu.ir import Function, Module, split
from ...cpu.lowering import IMPORT, source_line
from ...source.unit import Source
from .source_text import SourceText

_SIGNS = {"fadd": "+", "fsub": "-", "fmul": "*", "fdiv": "/", "frem": "%"}
_BINARY = re.compile(
    r"  (%\S+) = (fadd|fsub|fmul|fdiv|frem)[a-z ]*? (float|double) ([^,]+), ([^,]+)"
)
_ATOMIC_SUM = re.compile(r"  (%\S+) = atomicrmw fadd ptr [^,]+, (float|double) (\S+)")
_MATH = re.compile(
    rf"  (%\S+) = call [a-z ]*?(float|double) (?:{IMPORT}|@llvm\.)(\w+)[\w.]*\((.*)\)"
)
_FUSED = ("fma", "fmaf", "fmuladd")
_ROUNDING = ("fabs", "floor", "ceil", "trunc", "rint", "round", "copysign")
_QUICK_FUNCTIONS = ("exp", "exp2", "log", "log2", "log10", "sqrt")
_CONVERSION = re.compile(r" = (?:[su]itofp|fpto[su]i|fcmp) |@mk_\w+_to_\w+\(")
_INTEGER = re.compile(r" = (?:add|sub|mul|[su]div|[su]rem|shl|[la]shr|and|x?or) ")
_ANY_DIVISOR = re.compile(r" = [su](?:div|rem) .*, %")
_LOOP = re.compile(rf"  call void {IMPORT}mk_loop\(i32 (\d+), i32 0\)")
# The kinds of instruction whose costs differ, the cheapest first.
KINDS = (
    "simple",
    "float64",
    "division",
    "function",
    "slow_function",
    "float64_function",
)

_HELPERS = f"""
define void @mk_checked_value(double %x, double %a, double %b, double %c, i32 %n) {{
  %is_nan = fcmp uno double %x, 0.0
  br i1 %is_nan, label %look, label %done
look:
  %two = fcmp ord double %a, %b
  %third = fcmp ord double %c, 0.0
  %numbers = and i1 %two, %third
  br i1 %numbers, label %report, label %done
report:
  call void {IMPORT}mk_makes_nan(i32 %n, double %a, double %b, double %c)
  br label %done
done:
  ret void
}}
"""


@dataclass(frozen=True)
class Operation:
    """A floating-point operation. `name` is a sign such as "+", or a function."""

    name: str
    result: str
    type: str
    operands: list[str]

    @property
    def flops(self) -> int:
        if self.name in _ROUNDING:
            return 0
        return 2 if self.name in _FUSED else 1


def operation_in(line: str) -> Operation | None:
    if found := _BINARY.match(line):
        result, opcode, type_, *operands = found.groups()
        return Operation(_SIGNS[opcode], result, type_, operands)
    if found := _MATH.match(line):
        result, type_, name, arguments = found.groups()
        numbers = [each for each in split(arguments) if each.startswith(type_)]
        return Operation(name, result, type_, [each.split()[-1] for each in numbers])
    if found := _ATOMIC_SUM.match(line):
        old, type_, added = found.groups()
        return Operation("atomic", old, type_, [old, added])
    return None


def instrument(
    module: Module, source: Source, sites: list[dict[str, Any]]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Edits a module that has its `sites`. Returns its work, and its operations.

    A piece of work is the arithmetic between two branches.
    """
    counter = _Counter(module, SourceText(module, source), sites)
    for name, function in module.functions.items():
        if not name.startswith("@mk_"):
            counter.run(function)
    module.functions |= Module(_HELPERS).functions
    return counter.work, counter.operations


class _Counter:
    def __init__(
        self, module: Module, source_text: SourceText, sites: list[dict[str, Any]]
    ) -> None:
        self.module = module
        self.source_text = source_text
        self.sites = sites
        self.work: list[dict[str, Any]] = []
        self.operations: list[dict[str, Any]] = [{}]  # Number 0 stands for none.

    def run(self, function: Function) -> None:
        body = function.body
        kinds = self._kinds(body)
        loops = self._loops(body)
        starts = [at for at, line in enumerate(body) if re.match(r"[\w.]+:", line)]
        function.body = []
        for start, end in zip([0, *starts], [*starts, len(body)], strict=True):
            around = (site for first, last, site in loops if first <= start <= last)
            costs = Counter(kinds[at] for at in range(start, end) if at in kinds)
            function.body += self._counted(body[start:end], costs, next(around, 0))

    def _loops(self, body: list[str]) -> list[tuple[int, int, int]]:
        """The first line, last line and site of each loop that keeps its lanes in step.

        Inner loops come first.
        """
        labels = {line.split(":")[0]: at for at, line in enumerate(body)}
        loops = []
        for at, line in enumerate(body):
            if hook := _LOOP.match(line):
                targets = re.findall(r"label %([\w.]+)", body[at + 1])
                first = min(labels[target] for target in targets)
                loops.append((first, at, self.sites[int(hook[1])]["order"]))
        return loops

    def _kinds(self, body: list[str]) -> dict[int, str]:
        """The lines that cost a GPU an instruction, each with its kind.

        Most integer arithmetic is left out: it makes addresses, and a compiler folds
        them. A built-in function counts once, as the costliest thing in it.
        """
        summed = set()
        for line in body:
            if (operation := operation_in(line)) and operation.name in "+-":
                summed.update(operation.operands)
        costliest: dict[object, tuple[int, int]] = {}
        for at, line in enumerate(body):
            if kind := self._kind(line, summed):
                depth = self.source_text.built_in_frames(line)
                call = tuple(self.module.frames(line)[depth:]) if depth else at
                rank = KINDS.index(kind), -at
                costliest[call] = max(rank, costliest.get(call, rank))
        return {-at: KINDS[rank] for rank, at in costliest.values()}

    def _kind(self, line: str, summed: set[str]) -> str | None:
        operation = operation_in(line)
        if operation is None:
            if _ANY_DIVISOR.search(line) and self.source_text.holds(line):
                return "division"
            return "simple" if _CONVERSION.search(line) else None
        if operation.name == "*" and operation.result in summed:
            return None  # It is half of a multiply-add.
        # The CPU device works expf and its like out in float64.
        inside = self.module.frames(line)[: self.source_text.built_in_frames(line)]
        is_narrow = any(re.search(r"(?<!^er)f$|^__h", each.function) for each in inside)
        is_wide = operation.type == "double" and not is_narrow
        if operation.name in ("+", "-", "*", "atomic", *_FUSED, *_ROUNDING):
            return "float64" if is_wide else "simple"
        if is_wide:
            return "float64_function"
        if operation.name == "/":
            return "division"
        return "function" if operation.name in _QUICK_FUNCTIONS else "slow_function"

    def _counted(self, lines: list[str], costs: Counter[str], loop: int) -> list[str]:
        """Lines with no branch among them, with a hook before and checks between."""
        out = []
        flops = 0
        steps = []
        for line in lines:
            out.append(line)
            operation = operation_in(line)
            if operation and operation.flops:
                flops += operation.flops
                out += self._check(operation, line)
            is_own_integer = _INTEGER.search(line) and self.source_text.holds(line)
            if operation or is_own_integer or re.search(r"ptr %mk\.p\d+, align", line):
                steps.append(line)
        if not steps and not costs:
            return out
        first = 0
        while re.match(r"[\w.]+:|  \S+ = phi ", out[first]):
            first += 1
        out.insert(first, f"  call void {IMPORT}mk_work(i32 {len(self.work)})")
        self.work.append(
            {
                "line": source_line(self.module, steps[0]) if steps else 0,
                "loop": loop,
                "steps": len(steps),
                "flops": flops,
                "costs": dict(costs),
            }
        )
        return out

    def _check(self, operation: Operation, line: str) -> list[str]:
        number = len(self.operations)
        self.operations.append(
            {
                "line": source_line(self.module, line),
                "name": operation.name,
                "operands": len(operation.operands),
            }
        )
        lines = []
        result = operation.result
        if operation.name == "atomic":
            result = f"%mk.sum{number}"
            added = ", ".join(operation.operands)
            lines.append(f"  {result} = fadd {operation.type} {added}")
        widen = "fpext" if operation.type == "float" else "bitcast"
        wide = []
        for place, value in enumerate([result, *operation.operands, "0.0", "0.0"][:4]):
            name = f"%mk.wide{number}.{place}"
            lines.append(f"  {name} = {widen} {operation.type} {value} to double")
            wide.append(f"double {name}")
        return [
            *lines,
            f"  call void @mk_checked_value({', '.join(wide)}, i32 {number})",
        ]
