"""Turns a GPU's LLVM IR into a CPU's.

Clang's CUDA front end has already checked the source by CUDA's rules. What is left is
to give `threadIdx` and shared memory their places in the arena (see mk_context.h), and
to bind the functions that the kernel imports.
"""

import re
from collections.abc import Mapping
from typing import Any

from ..backend import MAX_THREADS
from ..errors import KernelError, LaunchError, UnsupportedError
from ..source.unit import MAIN_FILE, Source
from .arena import ARENA_BYTES, SHARED_OFFSET, round_up
from .ir import (
    ALLOCA,
    CONSTANT,
    GLOBAL,
    ORDERINGS,
    SHARED,
    Function,
    Module,
    Variable,
    split,
)
from .undefined import as_on_a_gpu

ENTRY = "@mk_entry"
IMPORT = "@mk_import_"
CONTEXT = {
    "@mk_context": 0,
    "@threadIdx": 0,
    "@blockIdx": 12,
    "@blockDim": 24,
    "@gridDim": 36,
}

_MAX_CONSTANT_BYTES = 64 * 1024
# For spilled registers, the host's math functions and some recursion.
_SPARE_STACK = 32 * 1024
_LAST_STACK = 4 * 1024  # The part of it that recursion may not take.
_PAUSE = f"  call void {IMPORT}mk_wait(i32 4, i32 0, i64 0)"
_VOLATILE = re.compile(r"  (?:%\S+ = load|store) (?:atomic |volatile )+(.*)")
_ATOMIC = re.compile(r"  %\S+ = (?:atomicrmw|cmpxchg) [a-z_ ]*?(ptr .*)")
_NO_HEAP = (
    "only a GPU can allocate inside a kernel; use an array of fixed size, or pass"
    " one in"
)
_NO_RETURN = "a function that should return a value ended without one"
_LINKAGE = re.compile(
    r"^define(?: (?:linkonce_odr|weak_odr|available_externally|internal|dso_local"
    r"|hidden|protected))*"
)
_CONSTANT_EXPRESSION = re.compile(
    r"\b(getelementptr[a-z ]*|ptrtoint|inttoptr|(?:add|sub|xor|trunc)[a-z ]*)"
    r" \(([^()]*%mk\.g[^()]*)\)"
)


def epilogue(source: Source) -> str:
    return (
        f'extern "C" {{ __device__ auto mk_kernel = &{source.name}; }}\n'
        'extern "C" __device__ void mk_entry(void** arguments) '
        "{ mk::call(mk_kernel, arguments); }"
    )


def kernel_symbol(module: Module) -> str:
    return module.variables["@mk_kernel"].value


def settable(module: Module) -> list[str]:
    """The `__device__` and `__constant__` variables, whose values outlast a launch."""
    return [
        name
        for name, variable in module.variables.items()
        if variable.value
        and variable.space != SHARED
        and not variable.read_only
        and not name.startswith(("@mk_", "@llvm."))
    ]


def source_line(module: Module, instruction: str) -> int:
    """The line of the user's file that an instruction comes from, or 0."""
    for frame in module.frames(instruction):
        if frame.file == MAIN_FILE and frame.line:
            return frame.line
    return 0


def _instructions(module: Module) -> list[str]:
    return [line for function in module.functions.values() for line in function.body]


def prepare(module: Module, source: Source) -> dict[str, Any]:
    """Keeps only the one kernel, refuses what cannot run, and returns its limits."""
    kernel = module.functions.get(kernel_symbol(module))
    if kernel is None or "ptx_kernel" not in kernel.header:
        raise source.error(
            "this is not a __global__ function with a body, so it cannot be launched"
        )
    module.keep_only([ENTRY, "@mk_signature", *settable(module)])
    _check_instructions(module, source)
    _check_constant_memory(module, source)
    _explain_traps(module)
    _guard_recursion(module)
    attributes = module.attributes[re.findall(r" (#\d+)", kernel.header)[0]]
    bound = re.search(r'"nvvm.maxntid"="(\d+)', attributes)
    used = module.reachable([ENTRY])
    return {
        "used_variables": [name[1:] for name in settable(module) if name in used],
        "static_shared": shared_offsets(module)[1],
        "max_threads": int(bound[1]) if bound else MAX_THREADS,
    }


def _check_instructions(module: Module, source: Source) -> None:
    """Refuses the PTX that is left, and any use of what has no definition."""
    missing = set()
    for name in module.declarations:
        if not name.startswith((IMPORT, "@llvm.")) or ".nvvm." in name:
            missing.add(name)
    for name, variable in module.variables.items():
        if not variable.value and variable.space != SHARED and name not in CONTEXT:
            missing.add(name)
    for line in _instructions(module):
        # Where ptx.translated could not translate a statement, it has left the reason.
        if left := re.search(r'\bcall\b.*? asm [a-z ]*"([^"]*)"', line):
            kind = UnsupportedError if "CPU device lacks" in left[1] else KernelError
            problem = f"inline PTX: {left[1]}"
            raise source.error(problem, source_line(module, line), kind)
        if missing and (used := missing.intersection(re.findall(GLOBAL, line))):
            name = used.pop()[1:]
            number = source_line(module, line)
            if re.match("_Z(n[wa]|d[la])|malloc$|free$", name):
                raise source.error(_NO_HEAP, number, UnsupportedError)
            raise source.error(f"{name} is declared but never defined", number)


def _check_constant_memory(module: Module, source: Source) -> None:
    constants = [each for each in module.variables.values() if each.space == CONSTANT]
    size = sum(module.layout(each.type)[0] for each in constants)
    if size > _MAX_CONSTANT_BYTES:
        problem = (
            f"its __constant__ data takes {size:,} bytes, "
            f"and CUDA allows {_MAX_CONSTANT_BYTES:,}"
        )
        raise source.error(problem, kind=LaunchError)


def _explain_traps(module: Module) -> None:
    """Reports a missing `return`, where clang's trap would only kill the worker."""
    if "@llvm.trap" not in module.declarations:
        return
    module.variables["@mk_no_return"] = Variable(
        space=0,
        type=f"[{len(_NO_RETURN) + 1} x i8]",
        value=f'c"{_NO_RETURN}\\00"',
        alignment=1,
        read_only=True,
        debug=None,
    )
    for function in module.functions.values():
        for index, line in enumerate(function.body):
            if "@llvm.trap(" in line:
                arguments = f"ptr @mk_no_return, i32 {source_line(module, line)}"
                function.body[index] = f"  call void {IMPORT}mk_fail({arguments})"


def _guard_recursion(module: Module) -> None:
    """Stops a recursion before it runs over the stack of another thread."""
    recursive = [
        function
        for name, function in module.functions.items()
        if name in module.reachable(re.findall(GLOBAL, "\n".join(function.body)))
    ]
    needed = _LAST_STACK + sum(_local_bytes(module, each.body) for each in recursive)
    for function in recursive:
        line = next(
            filter(None, (source_line(module, each) for each in function.body)), 0
        )
        check = f"  call void {IMPORT}mk_check_stack(i64 {needed}, i32 {line})"
        function.body.insert(0, check)


def _alignment(module: Module, type_: str, declared: int) -> int:
    """A variable's alignment: at least 16 if it is large enough to hold a float4.

    Tutorials read plain float arrays as float4, which a GPU's compiler forgives and a
    CPU's vector loads do not.
    """
    return max(declared, 16) if module.layout(type_)[0] >= 16 else declared


def shared_offsets(module: Module) -> tuple[dict[str, int], int]:
    """Where each shared array starts, and the bytes of the static ones.

    All `extern` ones start after those.
    """
    shared = {
        name: variable
        for name, variable in module.variables.items()
        if variable.space == SHARED
    }
    offsets = {}
    end = 0
    dynamic_alignment = 16
    for name, variable in shared.items():
        if variable.value:
            alignment = _alignment(module, variable.type, variable.alignment)
            offsets[name] = round_up(end, alignment)
            end = offsets[name] + module.layout(variable.type)[0]
        else:
            dynamic_alignment = max(dynamic_alignment, variable.alignment)
    dynamic_offset = round_up(end, dynamic_alignment)
    return {name: offsets.get(name, dynamic_offset) for name in shared}, end


def mark_communication(module: Module) -> None:
    """Tells the scheduler of each atomic and `volatile` access.

    Interleaved blocks take turns there. In any launch, other threads run before a
    `volatile` access: such code counts on a warp's lanes moving in step, or on another
    thread moving at all.
    """
    for function in module.functions.values():
        body = []
        for line in function.body:
            if volatile := _VOLATILE.match(line):
                body.append(_PAUSE)
                pointer = re.sub(ORDERINGS, "", split(volatile[1])[1])
            elif atomic := _ATOMIC.match(line):
                pointer = split(atomic[1])[0]
            else:
                body.append(line)
                continue
            body.append(f"  call void @mk_before_access({pointer})")
            body.append(line)
            body.append("  call void @mk_after_access()")
        function.body = body


class _Relocator:
    """Rewrites one function so that some global names are worked out when it starts."""

    def __init__(self, module: Module, places: Mapping[str, str]) -> None:
        self.module = module
        self.places = places
        self.slots: list[str] = []
        self.start = [
            "  %mk.frame = call ptr @llvm.frameaddress.p0(i32 0)",
            "  %mk.bits = ptrtoint ptr %mk.frame to i64",
            f"  %mk.base = and i64 %mk.bits, {-ARENA_BYTES}",
            "  %mk.arena = inttoptr i64 %mk.base to ptr",
        ]
        self.values: dict[str, str] = {}

    def value(self, instruction: str) -> str:
        if instruction not in self.values:
            self.values[instruction] = f"%mk.g{len(self.values)}"
            self.start.append(f"  {self.values[instruction]} = {instruction}")
        return self.values[instruction]

    def name(self, match: re.Match[str]) -> str:
        if match[0] not in self.places:
            return match[0]
        if self.places[match[0]]:
            return self.value(self.places[match[0]])
        # A table of addresses, as in `float* tiles[] = {a, b}`, which clang took for a
        # constant.
        table = self.module.variables[match[0]]
        slot = f"%mk.g.table{len(self.slots)}"
        self.slots.append(f"  {slot} = alloca {table.type}, align {table.alignment}")
        filled = self.aggregate(table.type, table.value)
        self.start.append(f"  store {table.type} {filled}, ptr {slot}")
        return slot

    def aggregate(self, type_: str, value: str) -> str:
        if not value.startswith(("[", "{", "<{")):
            return self.rewrite(value)
        built = "poison"
        elements = split(value.removeprefix("<").removesuffix(">")[1:-1])
        for index, element in enumerate(elements):
            element_type, *rest = split(element, " ")
            part = f"{element_type} {self.aggregate(element_type, ' '.join(rest))}"
            built = self.value(f"insertvalue {type_} {built}, {part}, {index}")
        return built

    def rewrite(self, line: str) -> str:
        line = re.sub(GLOBAL, self.name, line)
        changed = 1
        # An expression around such a name is no longer a constant either.
        while changed:
            line, changed = _CONSTANT_EXPRESSION.subn(
                lambda match: self.value(f"{match[1]} {match[2]}"), line
            )
        return line


def _bare(line: str) -> str:
    """A line without debugging information or attributes that belong to the GPU.

    Nor does it promise that indices are in bounds: a user's may not be, and the X-ray
    must still see them.
    """
    line = re.sub(r"\bgetelementptr(?: inbounds| nusw| nuw)+", "getelementptr", line)
    line = re.sub(r",? ![\w.]+ !\d+|(?<=\)) #\d+", "", line)
    line = re.sub(r" comdat(\([^)]*\))?(?=[ ,]|$)|\bptx_kernel ", "", line)
    return re.sub(r' syncscope\("\w*"\)| (?:in)?range\([^)]*\)', "", line)


def _moved_names(module: Module, imports: list[str]) -> dict[str, str]:
    """The global names that the CPU's IR lacks, each with the instruction to find it.

    A table that holds such names has "", since each function must build its own.
    """
    offsets = dict(CONTEXT)
    for name, offset in shared_offsets(module)[0].items():
        offsets[name] = SHARED_OFFSET + offset
    moved = {}
    for name, offset in offsets.items():
        moved[name] = f"getelementptr i8, ptr %mk.arena, i64 {offset}"
    for index, name in enumerate(imports):
        slot = f"getelementptr (ptr, ptr @mk_imports, i64 {index})"
        moved[IMPORT + name] = f"load ptr, ptr {slot}"
    tables = {
        name: ""
        for name, variable in module.variables.items()
        if any(held in moved for held in re.findall(GLOBAL, variable.value))
    }
    return moved | tables


def _lowered_variables(module: Module, variables: Mapping[str, Variable]) -> list[str]:
    """The variables' definitions, and a list of their addresses for the worker."""
    kept = settable(module)
    lines = []
    for name, variable in variables.items():
        linkage = "dllexport" if name == "@mk_signature" else "internal"
        mutability = "global" if name in kept else "constant"
        alignment = _alignment(module, variable.type, variable.alignment)
        contents = f"{variable.type} {variable.value}, align {alignment}"
        lines.append(f"{name} = {linkage} {mutability} {contents}")
    addresses = ", ".join(f"ptr {name}" for name in [*variables, "null"])
    array = f"[{len(variables) + 1} x ptr] [{addresses}]"
    return [*lines, f"@mk_variables = dllexport constant {array}"]


def _lowered_function(
    module: Module, name: str, function: Function, moved: Mapping[str, str]
) -> list[str]:
    def aligned(local: re.Match[str]) -> str:
        alignment = _alignment(module, local[1], int(local[2]))
        return f"= alloca {local[1]}, align {alignment}"

    relocator = _Relocator(module, moved)
    body = [line for line in function.body if "#dbg_" not in line]
    body = as_on_a_gpu([ALLOCA.sub(aligned, _bare(line)) for line in body])
    body = [relocator.rewrite(line) if "@" in line else line for line in body]
    result, _, rest = _LINKAGE.sub("", function.header).partition(name)
    parameters = split(rest, " ")[0]
    linkage = "dllexport" if name == ENTRY else "internal"
    header = f"define {linkage}{_bare(result + name + parameters)} #0 {{"
    return [header, *relocator.slots, *relocator.start, *body, "}"]


def _local_bytes(module: Module, instructions: list[str]) -> int:
    found = filter(None, map(ALLOCA.search, instructions))
    return sum(round_up(module.layout(local[1])[0], 16) for local in found)


def _stack_bytes(module: Module) -> int:
    """The size of one thread's stack."""
    local_bytes = _local_bytes(module, _instructions(module))
    # The odd 320 spreads the tops of the stacks over the processor's cache sets.
    return round_up(local_bytes + _SPARE_STACK, 4096) + 320


def lower(
    module: Module, places: Mapping[str, str] | None = None
) -> tuple[str, dict[str, Any]]:
    """Returns the CPU's IR, and what the worker must know to run it.

    `places` overrides where variables are.
    """
    code = "\n".join(_instructions(module))
    imports = sorted(set(re.findall(IMPORT + r"(\w+)", code)))
    moved = _moved_names(module, imports)
    variables = {
        name: each for name, each in module.variables.items() if name not in moved
    }
    for name, place in (places or {}).items():
        if moved.get(name) != "":
            moved[name] = place

    out = [f"{name} = type {definition}" for name, definition in module.types.items()]
    out += _lowered_variables(module, variables)
    slots = f"[{len(imports) + 1} x ptr] zeroinitializer"
    out.append(f"@mk_imports = dllexport global {slots}")
    for name, function in module.functions.items():
        out += _lowered_function(module, name, function, moved)
    for name, line in module.declarations.items():
        if name.startswith("@llvm."):
            out.append(_bare(line))
    out += [
        "declare ptr @llvm.frameaddress.p0(i32)",
        'attributes #0 = { nounwind null_pointer_is_valid "no-stack-arg-probe" }',
    ]

    kept = settable(module)
    facts = {
        "imports": imports,
        "stack_bytes": _stack_bytes(module),
        "variables": [
            [name[1:], module.layout(each.type)[0], name in kept]
            for name, each in variables.items()
        ],
    }
    return "\n".join(out) + "\n", facts
