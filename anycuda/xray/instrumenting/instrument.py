"""Writes the watcher's hooks into a kernel's IR.

It is unoptimised, so each access in the source is still there.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...cpu.arena import SHARED_OFFSET
from ...cpu.ir import ALLOCA, GLOBAL, ORDERINGS, Function, Module, split
from ...cpu.lowering import CONTEXT, IMPORT, source_line
from ...source.unit import Source
from ..watcher.tables import Action
from . import unset
from .polls import tested_values
from .source_text import SourceText
from .widths import WIDEST, Widths

_LOCAL = r"%[\w.]+"
_COMPARING_ATOMIC = re.compile(r"= (cmpxchg|atomicrmw [uf]?(min|max)) ")
_SIGNAL = re.compile(
    rf"  ({_LOCAL}) = (?:load volatile|load atomic|atomicrmw|cmpxchg) "
)
_ACCESS = re.compile(
    rf"(  (?:({_LOCAL}) = )?(load|store|atomicrmw|cmpxchg)"
    r"(?: atomic| weak)?(?: volatile)? )(.*)"
)
_BLOCK_MOVE = re.compile(r"(.*@llvm\.mem(cpy|move|set)[\w.]*)\((.*)\)(.*)")
_DIVISION = re.compile(
    rf"(.* = [su](?:div|rem)(?: exact)? (i\d+) .*, )({_LOCAL}|0)(,.*|$)"
)
_SHIFT = re.compile(rf".* = (?:shl|lshr|ashr)[a-z ]* i(32|64) \S+, ({_LOCAL})")
_TO_INTEGER = re.compile(
    rf"(.* @llvm\.fpto[su]i\.sat\.i\d+)\.f\d+\((float|double) ({_LOCAL})(\).*)"
)
_COUNTED_STEP = re.compile(r"= (?:(?:add|sub) nsw |(?:add|sub) i\d+ \S+, -?\d)")
_SHARED_ADDRESS = re.compile(rf"(.* = )urem i64 ({_LOCAL}), {SHARED_OFFSET}(.*)")
# `p++` or `p += n`: a store of what was just loaded from the same variable, moved.
_POINTER_STEP = re.compile(
    rf"({_LOCAL}) = load ptr, ptr ({_LOCAL}),.*\n(?:.*\n){{0,2}}?"
    rf"  ({_LOCAL}) = getelementptr .*, ptr \1,.*\n  store ptr \3, ptr \2,"
)
_BY_VALUE = re.compile(rf"(?:byval|sret)\([^)]*\)[^,%]*({_LOCAL})")

# Checks that are cheap enough to make in place. Once they are inlined, the optimiser
# removes most of them.
_HELPERS = f"""
define ptr @mk_checked_local(ptr %p, ptr %array, i64 %bytes, i64 %size, i32 %site) {{
  %at = ptrtoint ptr %p to i64
  %start = ptrtoint ptr %array to i64
  %offset = sub i64 %at, %start
  %room = sub i64 %bytes, %size
  %fits = icmp ule i64 %size, %bytes
  %near = icmp ule i64 %offset, %room
  %inside = and i1 %fits, %near
  br i1 %inside, label %fine, label %stray
fine:
  ret ptr %p
stray:
  %instead = call ptr {IMPORT}mk_overruns(i64 %offset, i64 %size, i32 %site)
  ret ptr %instead
}}
define void @mk_checked_index(i64 %index, i64 %extent, i32 %site) {{
  %inside = icmp ult i64 %index, %extent
  br i1 %inside, label %done, label %report
report:
  call void {IMPORT}mk_leaves_row(i64 %index, i32 %site)
  br label %done
done:
  ret void
}}
define double @mk_checked_number(double %x, i32 %site) {{
  %is_nan = fcmp uno double %x, 0.0
  br i1 %is_nan, label %report, label %fine
report:
  %instead = call double {IMPORT}mk_converts_nan(i32 %site)
  ret double %instead
fine:
  ret double %x
}}
define void @mk_report_if(i1 %wrong, ptr %hook, i32 %site) {{
  br i1 %wrong, label %report, label %done
report:
  call void %hook(i32 %site)
  br label %done
done:
  ret void
}}
"""


@dataclass
class Private:
    """Memory that only its thread can reach.

    If it is an array with a `name`, accesses are held to its `type`.
    """

    pointer: str
    type: str = ""
    name: str | None = None


def shape_of(module: Module, type_: str) -> tuple[list[int], int]:
    """An array type's extents, and the bytes of one element."""
    extents = []
    while match := re.fullmatch(r"\[(\d+) x (.*)\]", type_):
        extents.append(int(match[1]))
        type_ = match[2]
    return extents, module.layout(type_)[0]


def is_literal(name: str) -> bool:
    """Whether a variable is a string, or the initial value of a local array."""
    return name.lstrip('@"').startswith((".str", "__const.", "mk_"))


def instrument(module: Module, source: Source) -> list[dict[str, Any]]:
    """Edits the module, and returns its sites. Site 0 stands for none."""
    sites: list[dict[str, Any]] = [{"action": Action.OTHER, "line": 0, "order": 0}]
    source_text = SourceText(module, source)
    for name, function in module.functions.items():
        if not name.startswith("@mk_"):
            _Instrumenter(module, function, source_text, sites).run()
    helpers = Module(_HELPERS + unset.HELPERS)
    module.functions |= helpers.functions
    module.declarations |= helpers.declarations
    return sites


class _Instrumenter:
    def __init__(
        self,
        module: Module,
        function: Function,
        source_text: SourceText,
        sites: list[dict[str, Any]],
    ) -> None:
        self.module = module
        self.function = function
        self.source_text = source_text
        self.sites = sites
        self.out: list[str] = []
        self.widths = Widths(module, function)
        self.unset = unset.Unset(module, function, source_text, self.out)
        by_value = _BY_VALUE.findall(function.header)
        self.private = {name: Private(name) for name in [*CONTEXT, *by_value]}
        self.labels: dict[str, int] = {}  # How many sites come before each label.
        # The latest site at which a lane may have to wait for others.
        self.last_shared_site = 0
        self.loops: dict[str, list[dict[str, Any]]] = {}
        text = "\n".join(function.body)
        declared = re.findall(rf"#dbg_declare\(ptr ({_LOCAL}), (!\d+)", text)
        self.names = {pointer: module.field(node, "name") for pointer, node in declared}
        self.parameters = {
            pointer for pointer, node in declared if module.field(node, "arg")
        }
        self.steps = Counter(step[2] for step in _POINTER_STEP.finditer(text))
        self.set_once = self._pointers_set_once(re.sub(r"#dbg_.*", "", text))
        # Setting a bit field reads its neighbours.
        self.masked = set(
            re.findall(rf"= and i\d+ ({_LOCAL}), -?\d+(?=.*\n.* = or )", text)
        )
        self.held: dict[str, Private] = {}
        # What each pointer parameter of an inlined function was given.
        self.arguments: dict[str, str] = {}
        # The same, by the values that are loaded from those parameters.
        self.passed: dict[str, str] = {}
        # The site of each volatile load and atomic, by the value that it gives.
        self.signals: dict[str, dict[str, Any]] = {}

    def _pointers_set_once(self, text: str) -> set[str]:
        """Local pointers that are set once, and then only read or moved along."""
        without_loads = re.sub(rf"= load ptr, ptr {_LOCAL},", "", text)
        uses = Counter(re.findall(_LOCAL, without_loads))
        pointers = re.findall(rf"({_LOCAL}) = alloca ptr,", text)
        return {name for name in pointers if uses[name] == 2 + self.steps[name]}

    def run(self) -> None:
        for line in self.function.body:
            self.line = line
            self.out.append(self._rewritten(line))
        if self.signals:
            tested, polled = tested_values(self.function.body, self._variable_of)
            for value, site in self.signals.items():
                site["is_tested"] = value in tested
                site["polls"] = value in polled
        self.function.body = self.unset.finish()

    def _emit(self, instruction: str) -> None:
        self.out.append(f"  {instruction}")

    def _site(self, action: Action, **facts: Any) -> int:
        number = len(self.sites)
        line = source_line(self.module, self.line)
        self.sites.append({"action": action, "line": line, "order": number, **facts})
        return number

    def _is_within(self, built_in: str) -> bool:
        """Whether this line is part of a function of the CPU device's headers.

        `built_in` is a pattern for its name.
        """
        depth = self.source_text.built_in_frames(self.line)
        frames = self.module.frames(self.line)[:depth]
        return any(
            re.fullmatch(built_in, frame.function.split("<")[0]) for frame in frames
        )

    def _owner(self, pointer: str) -> Private | None:
        root = re.search(GLOBAL, pointer)
        if root and is_literal(root[0]):
            return Private(root[0])
        return self.private.get(root[0] if root else pointer)

    def _variable_of(self, pointer: str) -> str:
        owner = self._owner(pointer)
        return owner.pointer if owner else pointer

    def _local_site(self, action: Action, owner: Private) -> int:
        extents, element = shape_of(self.module, owner.type)
        return self._site(action, array=[owner.name, extents, element])

    def _read(self, pointer: str, value: str | None = None) -> None:
        owner = self._owner(pointer)
        if owner and self.unset.watches(owner.pointer, self.line):
            site = self._local_site(Action.LOAD, owner)
            self.unset.read(owner.pointer, pointer, site, value)

    def _checked(
        self,
        action: Action,
        pointer: str,
        size: int | str,
        width: int,
        is_mixed: bool = False,
    ) -> str:
        """The pointer through which the access should go."""
        checked = self._bounded(action, pointer, size, width, is_mixed)
        access = len(self.sites) - 1 if checked != pointer else 0
        for index, extent, instruction in self._inner_indices(pointer):
            if not self.source_text.at(instruction):
                continue
            element = self.source_text.element(instruction)
            site = self._site(
                Action.OTHER, does=action, access=access, extent=extent, element=element
            )
            arguments = f"{index}, i64 {extent}, i32 {site}"
            self._emit(f"call void @mk_checked_index({arguments})")
        return checked

    def _inner_indices(self, pointer: str) -> Iterator[tuple[str, int, str]]:
        """The subscripts that could leave their row and still be inside the variable.

        An array in a struct counts as a row.
        """
        instruction = self.line
        while True:
            while pointer in self.passed:
                pointer = self.passed[pointer]
            step = self.widths.last_step(pointer)
            # Arithmetic on a pointer may cross rows on purpose.
            if len(step) != 4 or not step[2].endswith(" 0"):
                return
            instruction = self.widths.made_by.get(pointer, instruction)
            type_, base, _, index = step
            pointer = base.removeprefix("ptr ")
            whole = self.module.variables.get(pointer) or self.private.get(pointer)
            if whole and whole.type == type_ and not self.widths.last_step(pointer):
                continue  # The check of the whole variable covers it.
            extents, _ = shape_of(self.module, type_)
            # An array of one element, or of none, is how C ends a struct with an array
            # of any length.
            if not extents or extents[0] <= 1 or not index.startswith("i64 "):
                continue
            constant = index.removeprefix("i64 ")
            if not constant.isdigit() or int(constant) >= extents[0]:
                yield index, extents[0], instruction

    def _bounded(
        self, action: Action, pointer: str, size: int | str, width: int, is_mixed: bool
    ) -> str:
        owner = self._owner(pointer)
        if owner and owner.name and action != Action.LOAD:
            self.unset.write(owner.pointer, owner.type, pointer, size, self.line)
        if owner and not (owner.name and owner.type.startswith("[")):
            return pointer
        if owner:
            site = self._local_site(action, owner)
            limit = f"ptr {owner.pointer}, i64 {self.module.layout(owner.type)[0]}"
            hook = f"@mk_checked_local(ptr {pointer}, {limit}, i64 {size}, i32 {site})"
        else:
            is_block_scoped = 'syncscope("block")' in self.line
            is_block_scoped |= self._is_within(r"atomic\w+_block")
            site = self._site(
                action,
                is_async=self._is_within("copy_piece"),
                is_matrix=self._is_within("__ptx_(ld|st)matrix"),
                is_float="atomicrmw fadd" in self.line,
                is_block_scoped=is_block_scoped,
                only_writes="store atomic" in self.line,
                width=width,
                is_mixed=is_mixed,
                is_volatile=" volatile " in self.line,
                compares=bool(_COMPARING_ATOMIC.search(self.line)),
            )
            self.last_shared_site = site
            if signal := _SIGNAL.match(self.line):
                self.signals[signal[1]] = self.sites[site]
            hook = f"{IMPORT}mk_access(ptr {pointer}, i64 {size}, i32 {site})"
        self._emit(f"%mk.p{site} = call ptr {hook}")
        return f"%mk.p{site}"

    def _rewritten(self, line: str) -> str:
        if match := re.match(r"([\w.]+):", line):
            self.labels[match[1]] = len(self.sites)
        elif match := re.match(rf"  ({_LOCAL}) {ALLOCA.pattern}", line):
            pointer = match[1]
            self.private[pointer] = Private(pointer, match[2], self.names.get(pointer))
        elif match := re.match(rf"  ({_LOCAL}) = getelementptr (.*)", line):
            if owner := self._owner(split(match[2])[1].removeprefix("ptr ")):
                self.private[match[1]] = owner
        elif match := _ACCESS.match(line):
            head, result, opcode, operands = match.groups()
            return head + self._access(opcode, result, split(operands))
        elif match := _BLOCK_MOVE.match(line):
            head, kind, arguments, tail = match.groups()
            return f"{head}({self._block_move(kind, split(arguments))}){tail}"
        elif "#dbg_" not in line and " = icmp " not in line:
            # Any other use of a variable's address hides who may write it.
            for name in re.findall(_LOCAL, line):
                if owner := self._owner(name):
                    self.unset.drop(owner.pointer)
            return self._other(line)
        return line

    def _report_if(self, condition: str, hook: str, site: int) -> str:
        """Calls the hook where the condition holds, and returns that condition."""
        wrong = f"%mk.wrong{site}"
        self._emit(f"{wrong} = {condition}")
        arguments = f"i1 {wrong}, ptr {IMPORT}{hook}, i32 {site}"
        self._emit(f"call void @mk_report_if({arguments})")
        return wrong

    def _other(self, line: str) -> str:
        if match := _DIVISION.match(line):
            head, type_, divisor, tail = match.groups()
            site = self._site(Action.OTHER)
            is_zero = self._report_if(
                f"icmp eq {type_} {divisor}, 0", "mk_divides_by_zero", site
            )
            safe = f"%mk.by{site}"
            self._emit(f"{safe} = select i1 {is_zero}, {type_} 1, {type_} {divisor}")
            return head + safe + tail
        elif match := _SHIFT.match(line):
            bits, distance = match.groups()
            site = self._site(Action.OTHER, bits=int(bits))
            too_far = f"icmp uge i{bits} {distance}, {bits}"
            self._report_if(too_far, "mk_shifts_too_far", site)
        elif (match := _TO_INTEGER.match(line)) and self.source_text.holds(line):
            head, type_, value, tail = match.groups()
            site = self._site(Action.OTHER)
            wide, checked = f"%mk.real{site}", f"%mk.number{site}"
            widen = "fpext" if type_ == "float" else "bitcast"
            self._emit(f"{wide} = {widen} {type_} {value} to double")
            call = f"call double @mk_checked_number(double {wide}, i32 {site})"
            self._emit(f"{checked} = {call}")
            return f"{head}.f64(double {checked}{tail}"
        elif match := _SHARED_ADDRESS.match(line):
            # The watcher's addresses for PTX also say which array they are in.
            head, value, tail = match.groups()
            if self._is_within("__cvta_generic_to_shared"):
                return f"{head}call i64 {IMPORT}mk_shared_address(i64 {value}){tail}"
            if self._is_within("__cvta_shared_to_generic"):
                return f"{head}add i64 {value}, 0{tail}"
        elif f"{IMPORT}mk_returns(" in line:
            return f"  call void {IMPORT}mk_returns(i32 {self._site(Action.OTHER)})"
        elif f"{IMPORT}mk_wait(" in line:
            is_matrix = self._is_within("__ptx_(ld|st)matrix|multiply")
            self.last_shared_site = self._site(Action.OTHER, is_matrix=is_matrix)
            self._emit(f"call void {IMPORT}mk_at(i32 {self.last_shared_site})")
        elif re.search(r"\bcall\b", line) and not re.search(r"@(llvm\.|mk_)", line):
            # A recursive function, which could not be inlined.
            self.last_shared_site = self._site(Action.OTHER)
        elif line.startswith("  br "):
            self._branch(line)
        return line

    def _access(self, opcode: str, result: str | None, parts: list[str]) -> str:
        place = 1 if opcode in ("load", "store") else 0
        prefix, _, rest = parts[place].partition("ptr ")
        pointer = re.sub(ORDERINGS, "", rest)
        type_ = split(parts[1 - place], " ")[0]
        if opcode == "store":
            self._follow(parts[0].removeprefix(f"{type_} "), pointer)
        elif opcode == "load" and result:
            if pointer in self.held:
                self.private[result] = self.held[pointer]
            if pointer in self.arguments:
                self.passed[result] = self.arguments[pointer]
            if type_ not in self.module.types and result not in self.masked:
                self._read(pointer, result)
        alignment = next(
            int(part.split()[1]) for part in parts if part.startswith("align ")
        )
        action = {"load": Action.LOAD, "store": Action.STORE}.get(opcode, Action.ATOMIC)
        if "store atomic" in self.line:
            action = Action.ATOMIC
        size, _ = self.module.layout(type_)
        width = self.widths.of_value(pointer, type_, alignment)
        checked = self._checked(action, pointer, size, width)
        parts[place] = f"{prefix}ptr {checked}{rest[len(pointer) :]}"
        if checked != pointer and action != Action.ATOMIC and rest == pointer:
            # The X-ray's copy may be aligned differently.
            parts[parts.index(f"align {alignment}")] = "align 1"
        return ", ".join(parts)

    def _follow(self, value: str, pointer: str) -> None:
        """Notes where a stored value goes."""
        is_fixed = pointer in self.set_once and not self.steps[pointer]
        if is_fixed and pointer in self.parameters:
            self.arguments[pointer] = value
        if pointed_at := self._owner(value):
            if pointer in self.set_once:
                self.held[pointer] = pointed_at
            else:
                self.unset.drop(pointed_at.pointer)
        owner = self._owner(pointer)
        is_variable = owner and owner.name and owner.pointer not in self.parameters
        if is_variable and self.source_text.holds(self.line):
            # Pipelined loops copy a next value that their last iteration never loaded.
            self.unset.drop(value)

    def _block_move(self, kind: str, parts: list[str]) -> str:
        size = parts[2].split()[-1]
        sides = [
            (pointer, int(alignment or 1))
            for part in parts[: 1 if kind == "set" else 2]
            for alignment, pointer in re.findall(r"^ptr (?:align (\d+) )?(.*)", part)
        ]
        # A struct moves in pieces as wide as its alignment. A call of memcpy promises
        # no alignment at all.
        is_call = self.source_text.is_memory_call(self.line)
        is_struct = kind == "cpy" and size.isdigit() and not is_call
        if is_struct and not self._owner(sides[0][0]):
            self._read(sides[1][0])
        is_mixed = is_struct and any(
            self.widths.is_mixed(pointer, int(size)) for pointer, _ in sides
        )
        for place, (pointer, alignment) in reversed(list(enumerate(sides))):
            if is_struct:
                width = self.widths.of_copy(sides, int(size))
            else:
                width = math.gcd(int(size) if size.isdigit() else 1, alignment, WIDEST)
            action = Action.STORE if place == 0 else Action.LOAD
            checked = self._checked(action, pointer, size, width, is_mixed)
            if checked != pointer:
                parts[place] = f"ptr {checked}"
        return ", ".join(parts)

    def _branch(self, line: str) -> None:
        """Adds a hook to a jump backwards, which ends an iteration of a loop."""
        targets = re.findall(r"label %([\w.]+)", line)
        label = next((each for each in targets if each in self.labels), None)
        if label is None:
            return
        # With a constant step, or a signed one that may not wrap round, a compiler can
        # count the iterations.
        last_steps = "\n".join(self.out[-8:])
        is_unrolled = bool(_COUNTED_STEP.search(last_steps))
        number = self._site(
            Action.LOOP, is_unrolled=is_unrolled, first=self.labels[label]
        )
        site = self.sites[number]
        # Blame the line on which the loop starts.
        if loop := re.search(r"!llvm\.loop (!\d+)", line):
            nodes = re.findall(r"!\d+", self.module.metadata[loop[1]])
            if len(nodes) > 1:
                start = source_line(self.module, f"!dbg {nodes[1]}")
                site["line"] = start or site["line"]
            if len(nodes) > 2:
                site["last_line"] = source_line(self.module, f"!dbg {nodes[2]}")
        # Lanes that leave an iteration by `continue` wait for those that reach its end.
        self.loops.setdefault(label, []).append(site)
        for each in self.loops[label]:
            each["order"] = number
        is_private = self.last_shared_site < self.labels[label]
        quiet = is_private and not self._continues(label)
        self._emit(f"call void {IMPORT}mk_loop(i32 {number}, i32 {int(quiet)})")

    def _continues(self, label: str) -> bool:
        """Whether the loop has several ways back to its start.

        If so, one branch has not seen all of its body.
        """
        heading = next(
            line for line in self.function.body if line.startswith(f"{label}:")
        )
        return heading.count("%") > 2
