"""The PTX that threads do together: the tensor cores', shuffles and barriers."""

from .floats import format_of
from .memory import pointer
from .statement import Instruction, Statement, Unsupported, elements

# For each type of A and B: its bits, the types of its sums, and its shapes.
_MMA = {
    "f16": (16, "f32|f16", "m16n8k(8|16)"),
    "bf16": (16, "f32", "m16n8k(8|16)"),
    "tf32": (32, "f32", "m16n8k[48]"),
    "e4m3": (8, "f32|f16", "m16n8k(16|32)"),
    "e5m2": (8, "f32|f16", "m16n8k(16|32)"),
    "s8": (8, "s32", "m8n8k16|m16n8k(16|32)"),
    "u8": (8, "s32", "m8n8k16|m16n8k(16|32)"),
}
_SHUFFLES = ("up", "down", "bfly", "idx")  # In the order of __ptx_shfl.


def _mma(asm: Statement, instruction: Instruction) -> None:
    for qualifier in ("sync", "aligned", "row", "col"):
        instruction.need(qualifier)
    sums = instruction.need("f32|f16|s32")
    a_type = instruction.need("|".join(_MMA))
    b_type = instruction.need("|".join(_MMA))
    bits, sum_types, shapes = _MMA[a_type]
    if _MMA[b_type] != _MMA[a_type] or sums != instruction.need(sum_types):
        raise Unsupported(instruction.name)
    m, k = map(int, instruction.need(shapes)[1:].split("n8k"))
    d, a, b, c = map(elements, instruction.operands)
    sum_registers = m // 8 if sums == "f16" else m // 4
    expected = [m * k * bits // 1024, k * bits // 128, sum_registers, sum_registers]
    if [len(a), len(b), len(c), len(d)] != expected:
        raise ValueError
    # The smaller forms ignore the registers that they lack.
    registers = [*[*a, "0", "0", "0"][:4], *[*b, "0"][:2], *[*c, "0", "0"][:4]]
    how = [*map(asm.value, registers), m, k, format_of(a_type), format_of(b_type)]
    if sums == "s32":
        saturates = bool(instruction.take("satfinite"))
        asm.call("mma_of_integers", d, *how, int(saturates), asm.line)
    else:
        asm.call("mma", d, *how, int(sums == "f16"), asm.line)


def _move_matrices(asm: Statement, instruction: Instruction) -> None:
    """`ldmatrix` and `stmatrix`."""
    for qualifier in ("sync", "aligned", "m8n8", "b16"):
        instruction.need(qualifier)
    is_load = instruction.opcode == "ldmatrix"
    listed, address = instruction.operands if is_load else instruction.operands[::-1]
    registers = elements(listed)
    if instruction.need("x[124]") != f"x{len(registers)}":
        raise ValueError
    row = asm.emit(f"ptrtoint ptr {pointer(asm, instruction, address)} to i64")
    how = row, len(registers), int(bool(instruction.take("trans"))), asm.line
    if is_load:
        asm.call("ldmatrix", registers, *how)
    else:
        asm.call("stmatrix", [], *map(asm.value, [*registers, "0", "0", "0"][:4]), *how)


def _transpose(asm: Statement, instruction: Instruction) -> None:
    for qualifier in ("sync", "aligned", "m8n8", "trans", "b16"):
        instruction.need(qualifier)
    result, operand = instruction.operands
    asm.call("movmatrix", [result], asm.value(operand))


def _shuffle(asm: Statement, instruction: Instruction) -> None:
    instruction.need("sync")
    instruction.need("b32")
    way = _SHUFFLES.index(instruction.need("|".join(_SHUFFLES)))
    results, value, lane, bounds, mask = instruction.operands
    outputs = [each.strip() for each in results.split("|")]
    asm.call("shfl", outputs, *map(asm.value, (value, lane, bounds, mask)), way)


def _barrier(asm: Statement, instruction: Instruction) -> None:
    """A barrier for a warp's lanes, or for the whole block."""
    instruction.need("sync")
    instruction.take("cta")
    instruction.take("aligned")
    if len(instruction.operands) != 1:
        raise Unsupported("a count of threads")
    if instruction.take("warp"):
        asm.call("syncwarp", [], asm.value(instruction.operands[0]))
    else:
        asm.call("syncthreads", [])


def _sleep(asm: Statement, instruction: Instruction) -> None:
    instruction.need("u32")
    asm.call("pause", [])


def _trap(asm: Statement, instruction: Instruction) -> None:
    asm.call("trap", [], asm.line)


TRANSLATORS = {
    "mma": _mma,
    "ldmatrix": _move_matrices,
    "stmatrix": _move_matrices,
    "movmatrix": _transpose,
    "shfl": _shuffle,
    "bar": _barrier,
    "barrier": _barrier,
    "nanosleep": _sleep,
    "trap": _trap,
}
