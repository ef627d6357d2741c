"""PTX's arithmetic on floats. That on 16-bit floats is done in float, and rounded."""

from .statement import BITS, Instruction, Statement, Unsupported

REAL_TYPES = {"f32": "float", "f64": "double"}
# In the order of mk::NumberType.
FORMATS = ("f16", "bf16", "tf32", "f32", "e4m3", "e5m2", "s8", "u8")
_TYPES = ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
_OPERATORS = ("add", "sub", "mul", "div")
# The instructions that mk_ptx.h has a function for, and how many inputs each takes.
_FUNCTIONS = dict.fromkeys(["neg", "abs", "rcp", "sqrt", "rsqrt"], 1)
_FUNCTIONS |= dict.fromkeys(["ex2", "lg2", "sin", "cos", "tanh"], 1)
_FUNCTIONS |= {"min": 2, "max": 2, "copysign": 2, "fma": 3, "mad": 3}


def is_arithmetic(instruction: Instruction) -> bool:
    is_known = instruction.opcode in (*_OPERATORS, *_FUNCTIONS)
    return is_known and any(each in _TYPES for each in instruction.qualifiers)


def format_of(type_: str) -> int:
    return FORMATS.index(type_.removesuffix("x2"))


def real_type(type_: str) -> str:
    """LLVM's type for the numbers of a type of PTX, once they are unpacked."""
    return REAL_TYPES.get(type_, "float")


def unpacked(asm: Statement, bits: str, type_: str) -> list[str]:
    """The numbers in a register: one, or for a type such as f16x2 two, low first."""
    size = BITS[type_]
    if type_ in REAL_TYPES:
        return [asm.emit(f"bitcast i{size} {bits} to {REAL_TYPES[type_]}")]
    words = [asm.resized(bits, size, 32)]
    if type_.endswith("x2"):
        words.append(asm.emit(f"lshr i32 {words[0]}, {size // 2}"))
    return [
        asm.emit(f"call float @mk_bits_to_float(i32 {word}, i32 {format_of(type_)})")
        for word in words
    ]


def packed(asm: Statement, numbers: list[str], type_: str) -> str:
    """The register that holds the numbers, each rounded to the nearest."""
    size = BITS[type_]
    if type_ in REAL_TYPES:
        (number,) = numbers
        return asm.emit(f"bitcast {REAL_TYPES[type_]} {number} to i{size}")
    word = "0"
    for index, number in enumerate(numbers):
        arguments = f"float {number}, i32 {format_of(type_)}"
        bits = asm.emit(f"call i32 @mk_float_to_bits({arguments})")
        placed = asm.emit(f"shl i32 {bits}, {index * size // 2}")
        word = asm.emit(f"or i32 {word}, {placed}")
    return asm.resized(word, 32, size)


def called(asm: Statement, function: str, *numbers: str) -> str:
    arguments = ", ".join(f"float {each}" for each in numbers)
    return asm.emit(f"call float @__ptx_{function}({arguments})")


def arithmetic(asm: Statement, instruction: Instruction) -> None:
    type_ = instruction.need("|".join(_TYPES))
    result, *operands = instruction.operands
    if len(operands) != _FUNCTIONS.get(instruction.opcode, 2):
        raise ValueError
    instruction.take("rn|approx|full")
    flushes = instruction.take("ftz")
    limit = instruction.take("sat|relu")
    function = instruction.opcode.replace("mad", "fma")
    if function in ("min", "max") and instruction.take("NaN"):
        function += "_or_nan"
    elif function == "fma" and type_ != "f32":
        function = "fma_of_half"
    if type_ == "f64" and (function not in _OPERATORS or flushes or limit):
        raise Unsupported(instruction.name)

    def flushed(number: str) -> str:
        flush = "flushed_half" if type_.startswith("f16") else "flushed"
        return called(asm, flush, number) if flushes else number

    results = []
    inputs = [unpacked(asm, asm.read(each, type_), type_) for each in operands]
    for numbers in zip(*inputs, strict=True):
        arguments = [flushed(each) for each in numbers]
        if function in _OPERATORS:
            number = asm.emit(f"f{function} {real_type(type_)} {', '.join(arguments)}")
        else:
            number = called(asm, function, *arguments)
        results.append(flushed(called(asm, limit, number) if limit else number))
    asm.write(result, type_, packed(asm, results, type_))
