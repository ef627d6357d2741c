"""One asm statement: its instructions, its registers, and the IR that it becomes."""

import re
import struct
from collections.abc import Callable

from ..ir import split
from .rules import INTEGER, Operand, Refused, Rules

ASM = re.compile(
    r"^  (?:(?P<result>%\S+) = )?call (?:contract )?(?P<type>.+?) asm [a-z ]*"
    r'"(?P<text>[^"]*)", "(?P<constraints>[^"]*)"\((?P<inputs>.*)\).*$',
    re.M,
)
_INSTRUCTION = re.compile(r"(?:@(!?)\s*(\S+)\s+)?([\w.:]+)\s*(.*)", re.S)
_FOUR_WORDS = "%struct.uint4"
# The bits of each of PTX's types.
BITS = {f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)}
BITS |= {"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "e4m3x2": 16, "e5m2x2": 16}
BITS |= {"f32": 32, "tf32": 32, "f64": 64, "pred": 1}
# In the order of __ptx_special_register.
_SPECIAL_REGISTERS = [
    *(f"%{name}.{to}" for name in ("tid", "ntid", "ctaid", "nctaid") for to in "xyz"),
    *("%laneid", "%warpid"),
    *(f"%lanemask_{relation}" for relation in ("eq", "lt", "le", "gt", "ge")),
]


class Unsupported(Exception):
    """PTX that the CPU device does not have. The message names it."""


class Instruction:
    """An instruction, such as `ld.global.f32 $0, [$1]`.

    Its translator takes each qualifier that it knows. One that is left is unsupported.
    """

    def __init__(self, name: str, operands: str) -> None:
        self.name = name
        self.opcode, *self.qualifiers = name.split(".")
        self.operands = [each for each in split(operands) if each]

    def take(self, pattern: str) -> str:
        """Removes and returns the first qualifier that fits, or "" if none does."""
        for qualifier in self.qualifiers:
            if re.fullmatch(pattern, qualifier):
                self.qualifiers.remove(qualifier)
                return qualifier
        return ""

    def need(self, pattern: str) -> str:
        """As `take`, for a qualifier that every supported form has."""
        if qualifier := self.take(pattern):
            return qualifier
        raise Unsupported(self.name)

    def need_type(self) -> str:
        return self.need("|".join(BITS))


def elements(operand: str) -> list[str]:
    """The registers of a list in braces, or the one operand that is no list."""
    return split(operand.strip("{}"))


class Statement:
    """Translates one asm statement. Every register is held as its bits, in an i64.

    The methods that make a value return its name in the IR.
    """

    def __init__(self, asm: re.Match[str], line: int) -> None:
        self.line = line
        self._asm = asm
        self._place = "".join(re.findall(r", !dbg !\d+", asm[0]))
        self._out: list[str] = []
        self._registers: dict[str, str] = {}
        self._operands = _operands(asm)
        self.rules = Rules(self._operands)

    def translated(self, translate: Callable[["Statement", Instruction], None]) -> str:
        for number, operand in enumerate(self._operands):
            if operand.value:
                # A "+r" operand comes twice. As an input, it names its output's number.
                name = operand.constraint if operand.constraint.isdigit() else number
                self._registers[f"${name}"] = self._bits_of(operand)
        *instructions, unfinished = self._instructions()
        for text in [*instructions, unfinished]:
            if text.startswith(".reg"):
                self.rules.declare(text)
            elif text:
                self._translate(text, translate)
        if unfinished or "" in instructions:
            raise Refused("each instruction ends with one semicolon")
        self._give_outputs(sum(not operand.value for operand in self._operands))
        return "\n".join(self._out)

    def do(self, instruction: str) -> None:
        """Adds an instruction of the IR that has no result."""
        self._out.append(f"  {instruction}{self._place}")

    def emit(self, instruction: str) -> str:
        name = f"%{self._new_name()}"
        self.do(f"{name} = {instruction}")
        return name

    def resized(self, value: str, bits: int, to: int, is_signed: bool = False) -> str:
        if bits == to:
            return value
        how = "trunc" if to < bits else "sext" if is_signed else "zext"
        return self.emit(f"{how} i{bits} {value} to i{to}")

    def call(self, function: str, outputs: list[str], *inputs: object) -> None:
        """Calls a function of mk_ptx.h that takes registers and returns up to four."""
        arguments = ", ".join(f"i64 {each}" for each in inputs)
        result = self.emit(f"call {_FOUR_WORDS} @__ptx_{function}({arguments})")
        for number, output in enumerate(outputs):
            word = self.emit(f"extractvalue {_FOUR_WORDS} {result}, {number}")
            self._registers[output] = self.resized(word, 32, 64)

    def value(self, operand: str) -> str:
        """A register, a number, or an address such as [$1 + 16], as an i64."""
        operand = operand.strip("[] \t\n")
        if operand in self._registers:
            return self._registers[operand]
        if operand in self.rules.kinds:  # Nothing has set it.
            return "0"
        if operand in _SPECIAL_REGISTERS:
            self.call("special_register", [operand], _SPECIAL_REGISTERS.index(operand))
            return self._registers.pop(operand)
        if operand.startswith("!"):
            return self.emit(f"xor i64 {self.value(operand[1:])}, 1")
        if re.fullmatch(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", operand):
            return str(int(operand[2:], 16))
        if re.fullmatch(r"-?\d+\.\d*(?:[eE][-+]?\d+)?", operand):
            return str(int.from_bytes(struct.pack("<f", float(operand)), "little"))
        if INTEGER.fullmatch(operand):
            return str(int(operand.removesuffix("U"), 0) % 2**64)
        if "+" in operand:
            base, offset = map(self.value, operand.split("+", 1))
            offset = self.resized(self.resized(offset, 64, 32), 32, 64, is_signed=True)
            return self.emit(f"add i64 {base}, {offset}")
        raise Unsupported("the operand " + re.sub(r"[^%\w.]+", " ", operand))

    def read(self, operand: str, type_: str, may_be_wider: bool = False) -> str:
        """An operand's bits, as an integer of the size of a type of PTX."""
        self.rules.check_operand(operand, type_, BITS[type_], may_be_wider)
        if type_ == "f64" and re.match(r"-?\d+\.", operand):
            return self.emit(f"bitcast double {float(operand):.17e} to i64")
        return self.resized(self.value(operand), 64, BITS[type_])

    def write(
        self, register: str, type_: str, bits: str, may_be_wider: bool = False
    ) -> None:
        self.rules.check_operand(register, type_, BITS[type_], may_be_wider)
        self._registers[register] = self.resized(bits, BITS[type_], 64, type_[0] == "s")

    def _new_name(self) -> str:
        return f"ptx.{self._asm.start()}.{len(self._out)}"

    def _instructions(self) -> list[str]:
        text = self._asm["text"]
        text = re.sub(r"\\(\w\w)", lambda code: chr(int(code[1], 16)), text)
        text = re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)
        if text.count("{") != text.count("}"):
            raise Unsupported("braces that do not pair up within one asm statement")
        # A brace at the start of an instruction opens or closes a scope.
        return [each.lstrip("{} \t\n").rstrip() for each in text.split(";")]

    def _translate(
        self, text: str, translate: Callable[["Statement", Instruction], None]
    ) -> None:
        parts = _INSTRUCTION.fullmatch(text)
        if not parts:
            raise Unsupported("this statement")
        negated, predicate, name, operands = parts.groups()
        self.rules.check(predicate, name, operands)
        instruction = Instruction(name, operands)
        try:
            if predicate:
                is_on = self.read(negated + predicate, "pred")
                self._only_if(is_on, lambda: translate(self, instruction))
            else:
                translate(self, instruction)
        except ValueError:  # There are too many to unpack, or too few.
            raise Unsupported(f"{name} with these operands") from None
        except Unsupported as what:
            raise Unsupported(
                what if name in str(what) else f"{name} with {what}"
            ) from None
        if instruction.qualifiers:
            raise Unsupported(name)

    def _only_if(self, condition: str, translate: Callable[[], None]) -> None:
        """Branches round an instruction. If it is off, registers keep their values."""
        label = self._new_name()
        before = dict(self._registers)
        self.do(f"br i1 {condition}, label %{label}.on, label %{label}.off")
        self._out.append(f"{label}.on:")
        translate()
        self.do(f"br label %{label}.end")
        self._out.append(f"{label}.off:")
        self.do(f"br label %{label}.end")
        self._out.append(f"{label}.end:")
        for register, new in self._registers.items():
            if new != (old := before.get(register, "0")):
                choices = f"[{new}, %{label}.on], [{old}, %{label}.off]"
                self._registers[register] = self.emit(f"phi i64 {choices}")

    def _bits_of(self, operand: Operand) -> str:
        if operand.type == "ptr":
            return self.emit(f"ptrtoint ptr {operand.value} to i64")
        bits = _bits_in(operand.type)
        value = self.emit(f"bitcast {operand.type} {operand.value} to i{bits}")
        return self.resized(value, bits, 64, is_signed=operand.constraint == "n")

    def _typed(self, register: str, type_: str) -> str:
        bits = _bits_in(type_)
        value = self.resized(self._registers.get(register, "0"), 64, bits)
        cast = "inttoptr" if type_ == "ptr" else "bitcast"
        return self.emit(f"{cast} i{bits} {value} to {type_}")

    def _give_outputs(self, count: int) -> None:
        if not count:
            return
        type_ = self._asm["type"]
        if count == 1:
            value = self._typed("$0", type_)
        else:
            value = "poison"
            for number, field in enumerate(split(type_.strip("{ }"))):
                part = self._typed(f"${number}", field)
                inserted = f"{type_} {value}, {field} {part}, {number}"
                value = self.emit(f"insertvalue {inserted}")
        self.do(f"{self._asm['result']} = freeze {type_} {value}")


def _bits_in(type_: str) -> int:
    """The size of one of LLVM's types."""
    return {"float": 32, "double": 64, "ptr": 64}.get(type_) or int(type_[1:])


def _operands(asm: re.Match[str]) -> list[Operand]:
    """The outputs, and then the inputs."""
    constraints = [
        each for each in asm["constraints"].split(",") if each[:1] not in "~"
    ]
    outputs = [] if asm["type"] == "void" else split(asm["type"].strip("{ }"))
    inputs = [each for each in split(asm["inputs"]) if each]
    return [
        Operand(constraint, *typed.split(" ", 1))
        for constraint, typed in zip(constraints, outputs + inputs, strict=False)
    ]
