"""PTX's `cvt`, between its integers and its floats of every size."""

from .floats import called, format_of, packed, real_type, unpacked
from .integers import WIDE, clamped
from .statement import BITS, Instruction, Statement, Unsupported

# In the order of mk::Rounding.
_ROUNDINGS = ("rn", "rz", "rp", "rm", "rna")
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rpi": "ceil", "rmi": "floor"}


def _convert(asm: Statement, instruction: Instruction) -> None:
    if instruction.take("pack"):
        return _pack(asm, instruction)
    to = instruction.need_type()
    source = instruction.need_type()
    result, *operands = instruction.operands
    # Of two inputs, the first goes into the high half.
    inputs = [asm.read(each, source, may_be_wider=True) for each in reversed(operands)]
    if source[0] not in "su":
        numbers = [each for bits in inputs for each in unpacked(asm, bits, source)]
        converted = _from_floats(asm, instruction, numbers, real_type(source), to)
    elif to[0] not in "su":
        (bits,) = inputs
        real = "float" if to == "f32" and "rn" in instruction.qualifiers else "double"
        number = asm.emit(f"{source[0]}itofp i{BITS[source]} {bits} to {real}")
        converted = _from_floats(asm, instruction, [number], real, to)
    else:
        (bits,) = inputs
        wide = asm.resized(bits, BITS[source], WIDE, source[0] == "s")
        if instruction.take("sat"):
            wide = clamped(asm, wide, to)
        converted = asm.resized(wide, WIDE, BITS[to])
    asm.write(result, to, converted, may_be_wider=True)


def _from_floats(
    asm: Statement, instruction: Instruction, numbers: list[str], real: str, to: str
) -> str:
    if len(numbers) != 1 + to.endswith("x2"):
        raise ValueError
    if real == "float" and instruction.take("ftz"):
        numbers = [called(asm, "flushed", each) for each in numbers]
    suffix = "f32" if real == "float" else "f64"
    if whole := instruction.take("|".join(_TO_WHOLE)):
        function = f"@llvm.{_TO_WHOLE[whole]}.{suffix}"
        numbers = [asm.emit(f"call {real} {function}({real} {it})") for it in numbers]
    if to[0] not in "su":
        return packed(asm, _rounded(asm, instruction, numbers, real, to), to)
    if not whole:
        raise Unsupported(instruction.name)
    instruction.take("sat")  # It stops at the limits anyway.
    bits = max(BITS[to], 32)
    function = f"@llvm.fpto{to[0]}i.sat.i{bits}.{suffix}"
    integer = asm.emit(f"call i{bits} {function}({real} {numbers[0]})")
    wide = asm.resized(integer, bits, WIDE, to[0] == "s")
    return asm.resized(clamped(asm, wide, to), WIDE, BITS[to])


def _rounded(
    asm: Statement, instruction: Instruction, numbers: list[str], real: str, to: str
) -> list[str]:
    """The numbers, as ones that the type `to` holds exactly."""
    rounding = _ROUNDINGS.index(instruction.take("|".join(_ROUNDINGS)) or "rn")
    if real == "float":
        numbers = [asm.emit(f"fpext float {each} to double") for each in numbers]
    if to == "f64":
        return numbers
    is_finite = bool(instruction.take("satfinite"))
    how = f"i32 {format_of(to)}, i32 {rounding}, i32 {int(is_finite)}"
    numbers = [
        asm.emit(f"call float @mk_ptx_rounded(double {it}, {how})") for it in numbers
    ]
    if limit := instruction.take("sat|relu"):
        return [called(asm, limit, each) for each in numbers]
    return numbers


def _pack(asm: Statement, instruction: Instruction) -> None:
    """Shifts two integers into the low end of a word, each held to a small type."""
    instruction.need("sat")
    to = instruction.need("[su](8|16)")
    instruction.need("s32")
    instruction.take("b32")
    result, first, second, *rest = instruction.operands
    word = asm.read(rest[0], "b32") if rest else "0"
    for operand in (first, second):
        wide = asm.resized(asm.read(operand, "s32"), 32, WIDE, is_signed=True)
        small = asm.resized(clamped(asm, wide, to), WIDE, BITS[to])
        moved = asm.emit(f"shl i32 {word}, {BITS[to]}")
        word = asm.emit(f"or i32 {moved}, {asm.resized(small, BITS[to], 32)}")
    asm.write(result, "b32", word)


TRANSLATORS = {"cvt": _convert}
