"""PTX's arithmetic on integers and bits, and its moves, comparisons and choices."""

from .floats import real_type, unpacked
from .statement import BITS, Instruction, Statement, elements

# Arithmetic is done with this many bits, in which nothing overflows.
WIDE = 128
_INTEGER = "[bsu](16|32|64)"
_OPERATORS = ("add", "sub", "and", "or", "xor")
# LLVM's name for each comparison of integers, but for its s or u.
_RELATIONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def clamped(asm: Statement, wide: str, type_: str) -> str:
    """A wide integer, held to the limits of a type such as s8."""
    values = 2 ** BITS[type_]
    lowest = -values // 2 if type_[0] == "s" else 0
    wide = _extreme(asm, "max", wide, str(lowest))
    return _extreme(asm, "min", wide, str(lowest + values - 1))


def _extreme(asm: Statement, which: str, a: str, b: str) -> str:
    return asm.emit(f"call i{WIDE} @llvm.s{which}.i{WIDE}(i{WIDE} {a}, i{WIDE} {b})")


def _read(asm: Statement, operand: str, type_: str) -> str:
    return asm.resized(asm.read(operand, type_), BITS[type_], WIDE, type_[0] == "s")


def _write(asm: Statement, register: str, type_: str, wide: str) -> None:
    asm.write(register, type_, asm.resized(wide, WIDE, BITS[type_]))


def _binary(asm: Statement, instruction: Instruction) -> None:
    type_ = instruction.need(f"{_INTEGER}|pred")
    result, left, right = instruction.operands
    a = _read(asm, left, type_)
    b = _read(asm, right, type_)
    if instruction.opcode in _OPERATORS:
        value = asm.emit(f"{instruction.opcode} i{WIDE} {a}, {b}")
    else:
        value = _extreme(asm, instruction.opcode, a, b)
    if instruction.take("sat"):
        value = clamped(asm, value, type_)
    _write(asm, result, type_, value)


def _unary(asm: Statement, instruction: Instruction) -> None:
    type_ = instruction.need(f"{_INTEGER}|pred")
    result, operand = instruction.operands
    a = _read(asm, operand, type_)
    if instruction.opcode == "not":
        value = asm.emit(f"xor i{WIDE} {a}, -1")
    else:
        value = asm.emit(f"sub i{WIDE} 0, {a}")
    if instruction.opcode == "abs":
        value = _extreme(asm, "max", a, value)
    _write(asm, result, type_, value)


def _multiply(asm: Statement, instruction: Instruction) -> None:
    """`mul`, and `mad`, which then adds."""
    type_ = instruction.need(_INTEGER)
    part = instruction.need("lo|hi|wide")
    result, left, right, *addends = instruction.operands
    factors = f"{_read(asm, left, type_)}, {_read(asm, right, type_)}"
    value = asm.emit(f"mul i{WIDE} {factors}")
    if part == "hi":
        value = asm.emit(f"lshr i{WIDE} {value}, {BITS[type_]}")
    if part == "wide":
        type_ = f"{type_[0]}{min(2 * BITS[type_], 64)}"
    if instruction.opcode == "mad":
        (addend,) = addends
        value = asm.emit(f"add i{WIDE} {value}, {_read(asm, addend, type_)}")
    _write(asm, result, type_, value)


def _shift(asm: Statement, instruction: Instruction) -> None:
    type_ = instruction.need(_INTEGER)
    result, operand, distance = instruction.operands
    by = _extreme(asm, "min", _read(asm, distance, "u32"), "64")
    way = "shl" if instruction.opcode == "shl" else "ashr"
    value = asm.emit(f"{way} i{WIDE} {_read(asm, operand, type_)}, {by}")
    _write(asm, result, type_, value)


def _move(asm: Statement, instruction: Instruction) -> None:
    """A list in braces, on either side, is the parts of one register, lowest first."""
    type_ = instruction.need_type()
    targets, sources = map(elements, instruction.operands)
    count = max(len(targets), len(sources))
    if count == 1:
        return asm.write(targets[0], type_, asm.read(sources[0], type_))
    bits = BITS[type_] // count
    if f"b{bits}" not in BITS:
        raise ValueError
    if len(targets) == 1:
        whole = "0"
        for index, source in enumerate(sources):
            part = asm.emit(
                f"shl i{WIDE} {_read(asm, source, f'b{bits}')}, {index * bits}"
            )
            whole = asm.emit(f"or i{WIDE} {whole}, {part}")
        return _write(asm, targets[0], type_, whole)
    (source,) = sources
    whole = _read(asm, source, type_)
    for index, target in enumerate(targets):
        _write(
            asm, target, f"b{bits}", asm.emit(f"lshr i{WIDE} {whole}, {index * bits}")
        )


def _compare(asm: Statement, instruction: Instruction) -> None:
    type_ = instruction.need(f"{_INTEGER}|f16|bf16|f32|f64")
    result, left, right = instruction.operands
    if "f" in type_:
        relation = instruction.need("(eq|ne|[lg][te])u?")
        # With a u, it also holds if one of the two is NaN.
        test = f"u{relation[:2]}" if relation.endswith("u") else f"o{relation}"
        (a,), (b,) = (unpacked(asm, asm.read(it, type_), type_) for it in (left, right))
        holds = asm.emit(f"fcmp {test} {real_type(type_)} {a}, {b}")
    else:
        relation = instruction.need("eq|ne|[lg][te]|l[os]|h[is]")
        test = _RELATIONS.get(relation, relation)
        if test not in ("eq", "ne"):
            test = f"s{test}"
        operands = f"{_read(asm, left, type_)}, {_read(asm, right, type_)}"
        holds = asm.emit(f"icmp {test} i{WIDE} {operands}")
    true, _, false = result.partition("|")
    asm.write(true.strip(), "pred", holds)
    asm.write(false.strip() or "_", "pred", asm.emit(f"xor i1 {holds}, true"))


def _select(asm: Statement, instruction: Instruction) -> None:
    type_ = instruction.need_type()
    result, if_true, if_false, predicate = instruction.operands
    choices = ", ".join(
        f"i{BITS[type_]} {asm.read(each, type_)}" for each in (if_true, if_false)
    )
    chosen = asm.emit(f"select i1 {asm.read(predicate, 'pred')}, {choices}")
    asm.write(result, type_, chosen)


def _on_words(asm: Statement, instruction: Instruction) -> None:
    """An instruction on 32-bit words that mk_ptx.h has a function for."""
    opcode = instruction.opcode
    # The qualifiers that the function takes, each as whether it is the first of two.
    flags = {
        "bfe": [("s32", "u32")],
        "shf": [("l", "r"), ("clamp", "wrap")],
        "dp4a": [("s32", "u32"), ("s32", "u32")],
    }.get(opcode, [])
    how = [int(instruction.need("|".join(pair)) == pair[0]) for pair in flags]
    instruction.take("b32")
    result, *operands = instruction.operands
    if len(operands) != {"lop3": 4, "bfi": 4, "popc": 1, "clz": 1, "brev": 1}.get(
        opcode, 3
    ):
        raise ValueError
    words = [asm.resized(asm.read(each, "b32"), 32, 64) for each in operands]
    asm.call(opcode, [result], *words, *how)


TRANSLATORS = {
    **dict.fromkeys([*_OPERATORS, "min", "max"], _binary),
    **dict.fromkeys(["not", "neg", "abs"], _unary),
    **dict.fromkeys(["mul", "mad"], _multiply),
    **dict.fromkeys(["shl", "shr"], _shift),
    **dict.fromkeys(["lop3", "prmt", "bfe", "bfi", "shf", "dp4a"], _on_words),
    **dict.fromkeys(["popc", "clz", "brev"], _on_words),
    "mov": _move,
    "setp": _compare,
    "selp": _select,
}
