"""PTX's loads, stores, atomics, fences and copies.

Each becomes what the same access in C++ would, so the X-ray needs to know no PTX. A
release is a fence and then the access, and an acquire is the access and then a fence.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from .floats import REAL_TYPES
from .rules import Refused
from .statement import BITS, Instruction, Statement, Unsupported, elements

_SHARED = "shared(::cta)?"
_CACHE_HINT = r"c[agsv]|lu|w[bt]|nc|L[12]::(evict_\w+|no_allocate|(64|128|256)B)"
_SCOPE = "cta|gpu|sys"
# LLVM's name for each atomic: on unsigned numbers, and on signed ones.
_ATOMICS = {
    "add": ("add", "add"),
    "min": ("umin", "min"),
    "max": ("umax", "max"),
    "and": ("and", "and"),
    "or": ("or", "or"),
    "xor": ("xor", "xor"),
    "exch": ("xchg", "xchg"),
    "inc": ("uinc_wrap", "uinc_wrap"),
    "dec": ("udec_wrap", "udec_wrap"),
}


def pointer(asm: Statement, instruction: Instruction, address: str) -> str:
    """An address in the instruction's state space, as a pointer."""
    if not address.startswith("["):
        raise Refused(f"{instruction.name} takes its address in brackets")
    if instruction.take(_SHARED):
        return asm.emit(f"call ptr @__ptx_shared_pointer(i64 {asm.value(address)})")
    instruction.take("global")
    return asm.emit(f"inttoptr i64 {asm.value(address)} to ptr")


def _without_hints(instruction: Instruction) -> list[str]:
    """Drops what only steers a GPU's caches, and returns the other operands."""
    while instruction.take(_CACHE_HINT):
        pass
    if instruction.take("L2::cache_hint"):
        return instruction.operands[:-1]
    return instruction.operands


@contextmanager
def _ordered(asm: Statement, instruction: Instruction, order: str) -> Iterator[str]:
    """Puts fences round an access, and gives the words that make it atomic in IR."""
    scope = instruction.take(_SCOPE)
    if order in ("release", "acq_rel"):
        asm.call("fence", [], int(scope != "cta"))
    yield 'syncscope("block") monotonic' if scope == "cta" else "monotonic"
    if order in ("acquire", "acq_rel"):
        asm.call("fence", [], int(scope != "cta"))


def _moved(instruction: Instruction, registers: list[str]) -> tuple[str, str, int]:
    """What is moved: an element's type, the IR's vector of them, and its bytes."""
    type_ = instruction.need("[bsu](8|16|32|64)|f32|f64")
    count = int(instruction.take("v[248]")[1:] or 1)
    if len(registers) != count:
        raise Refused(f"{instruction.name} moves {count}, not {len(registers)}")
    bits = BITS[type_]
    return type_, f"<{count} x i{bits}>", count * bits // 8


def _order_of(instruction: Instruction, orders: str) -> str:
    order = instruction.take(orders)
    has_scope = any(each in _SCOPE.split("|") for each in instruction.qualifiers)
    if order and not has_scope and "cluster" not in instruction.qualifiers:
        raise Refused(f".{order} needs a scope, such as .gpu")
    return order


def _load(asm: Statement, instruction: Instruction) -> None:
    is_volatile = instruction.take("volatile") or "cv" in instruction.qualifiers
    instruction.take("weak")
    listed, address = _without_hints(instruction)
    registers = elements(listed)
    type_, vector, size = _moved(instruction, registers)
    source = pointer(asm, instruction, address)
    order = _order_of(instruction, "relaxed|acquire")
    with _ordered(asm, instruction, order) as atomic:
        # A CPU has no atomic load of more than 8 bytes, and a GPU promises none.
        if order and size <= 8:
            whole = f"i{8 * size}"
            access = f"atomic volatile {whole}, ptr {source} {atomic}"
        else:
            whole = vector
            access = (
                f"{'volatile ' if order or is_volatile else ''}{whole}, ptr {source}"
            )
        loaded = asm.emit(f"load {access}, align {size}")
    loaded = asm.emit(f"bitcast {whole} {loaded} to {vector}")
    for index, register in enumerate(registers):
        element = asm.emit(f"extractelement {vector} {loaded}, i32 {index}")
        asm.write(register, type_, element, may_be_wider=True)


def _store(asm: Statement, instruction: Instruction) -> None:
    is_volatile = instruction.take("volatile")
    instruction.take("weak")
    address, listed = _without_hints(instruction)
    registers = elements(listed)
    type_, vector, size = _moved(instruction, registers)
    target = pointer(asm, instruction, address)
    value = "poison"
    for index, register in enumerate(registers):
        element = f"i{BITS[type_]} {asm.read(register, type_, may_be_wider=True)}"
        value = asm.emit(f"insertelement {vector} {value}, {element}, i32 {index}")
    order = _order_of(instruction, "relaxed|release")
    with _ordered(asm, instruction, order) as atomic:
        if order and size <= 8:
            whole = asm.emit(f"bitcast {vector} {value} to i{8 * size}")
            access = f"atomic i{8 * size} {whole}, ptr {target} {atomic}"
        else:
            volatile = "volatile " if order or is_volatile else ""
            access = f"{volatile}{vector} {value}, ptr {target}"
        asm.do(f"store {access}, align {size}")


def _atomic(asm: Statement, instruction: Instruction) -> None:
    """`atom`, and `red`, which is the same but for giving no result."""
    operands = _without_hints(instruction)
    if instruction.opcode == "red":
        operands = ["_", *operands]
    result, address, *inputs = operands
    operation = instruction.need("|".join([*_ATOMICS, "cas"]))
    type_ = instruction.need_type()
    target = pointer(asm, instruction, address)
    values = [asm.read(each, type_) for each in inputs]
    order = instruction.take("relaxed|acquire|release|acq_rel")
    with _ordered(asm, instruction, order) as atomic:
        if "f" in type_ and operation != "add":
            raise Unsupported(instruction.name)
        if "f16" in type_:
            instruction.need("noftz")
            old = _add_16_bit_floats(asm, type_, target, *values[:1])
        else:
            old = _update(asm, operation, type_, target, values, atomic)
    asm.write(result, type_, old)
    if operation in ("cas", "exch"):  # A spin lock may wait on it.
        asm.call("pause", [])


def _update(
    asm: Statement,
    operation: str,
    type_: str,
    target: str,
    values: list[str],
    atomic: str,
) -> str:
    integer = f"i{BITS[type_]}"
    aligned = f"align {BITS[type_] // 8}"
    if operation == "cas":
        expected, new = values
        operands = f"ptr {target}, {integer} {expected}, {integer} {new}"
        pair = asm.emit(f"cmpxchg {operands} {atomic} monotonic, {aligned}")
        return asm.emit(f"extractvalue {{ {integer}, i1 }} {pair}, 0")
    (value,) = values
    if real := REAL_TYPES.get(type_):
        value = asm.emit(f"bitcast {integer} {value} to {real}")
        operands = f"ptr {target}, {real} {value}"
        old = asm.emit(f"atomicrmw fadd {operands} {atomic}, {aligned}")
        return asm.emit(f"bitcast {real} {old} to {integer}")
    name = _ATOMICS[operation][type_[0] == "s"]
    operands = f"ptr {target}, {integer} {value}"
    return asm.emit(f"atomicrmw {name} {operands} {atomic}, {aligned}")


def _add_16_bit_floats(asm: Statement, type_: str, target: str, value: str) -> str:
    bits = BITS[type_]
    address = asm.emit(f"ptrtoint ptr {target} to i64")
    how = int(type_.startswith("bf")), bits // 16
    asm.call("atomic_add_16", ["_"], address, asm.resized(value, bits, 64), *how)
    return asm.resized(asm.value("_"), 64, bits)


def _fence(asm: Statement, instruction: Instruction) -> None:
    instruction.take("sc|acq_rel|acquire|release")
    asm.call("fence", [], int(instruction.need(f"{_SCOPE}|gl") != "cta"))


def _copy(asm: Statement, instruction: Instruction) -> None:
    instruction.need("async")
    form = instruction.need("c[ag]|commit_group|wait_group|wait_all")
    if form == "commit_group":
        asm.call("commit_group", [])
    elif form == "wait_group":
        (groups_left,) = instruction.operands
        asm.call("wait_group", [], asm.value(groups_left))
    elif form == "wait_all":
        asm.call("commit_group", [])
        asm.call("wait_group", [], 0)
    else:
        instruction.need(_SHARED)
        instruction.need("global")
        to, source, size, *given = _without_hints(instruction)
        wanted = asm.value(size)
        read = asm.value(given[0]) if given else wanted
        if given and asm.rules.kinds.get(given[0]) == "p":  # It ignores the source.
            read = asm.emit(
                f"select i1 {asm.read(given[0], 'pred')}, i64 0, i64 {wanted}"
            )
        addresses = asm.value(to), asm.value(source)
        asm.call("cp_async", [], *addresses, wanted, read, asm.line)


def _convert_address(asm: Statement, instruction: Instruction) -> None:
    instruction.need("u64")
    result, address = instruction.operands
    value = asm.read(address, "u64")
    is_from_generic = instruction.take("to")
    if instruction.need(f"global|{_SHARED}") == "global":
        pass
    elif is_from_generic:
        value = asm.emit(f"call i64 @__ptx_shared_address(i64 {value})")
    else:
        generic = asm.emit(f"call ptr @__ptx_shared_pointer(i64 {value})")
        value = asm.emit(f"ptrtoint ptr {generic} to i64")
    asm.write(result, "u64", value)


def _cache_advice(asm: Statement, instruction: Instruction) -> None:
    """A prefetch does nothing here, and a cache policy is never looked at."""
    instruction.qualifiers.clear()


TRANSLATORS = {
    "ld": _load,
    "ldu": _load,
    "st": _store,
    "atom": _atomic,
    "red": _atomic,
    "fence": _fence,
    "membar": _fence,
    "cp": _copy,
    "cvta": _convert_address,
    "prefetch": _cache_advice,
    "prefetchu": _cache_advice,
    "createpolicy": _cache_advice,
}
