"""Turns inline PTX into calls of the functions in mk_ptx.h.

It works on the IR, where macros have been expanded and each operand has a value. Every
register is held as its bits, in an i64.
"""

import re
import struct

from .arena import SHARED_OFFSET
from .ir import Module, split
from .lowering import source_line
from .ptx_rules import INTEGER, Operand, Refused, Rules

KEYWORD = re.compile(r"\b(?:__)?asm(?:__)?\b")
_ASM = re.compile(
    r"^  (?:(?P<result>%\S+) = )?call (?:contract )?(?P<type>.+?) asm [a-z ]*"
    r'"(?P<text>[^"]*)", "(?P<constraints>[^"]*)"\((?P<inputs>.*)\).*$',
    re.M,
)
_STATEMENT = re.compile(r"(?:@(!?)\s*(\S+)\s+)?([\w.:]+)\s*(.*)", re.S)
_SHARED = r"\.shared(?:::cta)?"
_COPY = re.compile(rf"cp\.async\.c[ag]{_SHARED}\.global(?:\.L2::\d+B)?")
_MMA = re.compile(
    r"mma\.sync\.aligned\.m16n8k(8|16)\.row\.col\.(f32|f16)\.(b?f16)\.\3\.\2"
)
_LDMATRIX = re.compile(
    rf"ldmatrix(?:\.(?:sync|aligned|m8n8|x[124]|trans|b16)|{_SHARED})+"
)
_RESULT = "%struct.uint4"


class Unsupported(Exception):
    """PTX that the CPU device does not have. The message names it."""


def translated(text: str) -> str:
    """The IR with calls in the place of its asm statements.

    One that cannot be translated stays, with the reason as its text, so that it is
    refused only if the kernel uses it.
    """
    module = Module(text)

    def replaced(asm: re.Match[str]) -> str:
        try:
            return _Translator(asm, source_line(module, asm[0])).instructions()
        except Unsupported as name:
            why = (
                f"the CPU device lacks {name}. Run it on a GPU, or put it under"
                " #ifndef MK_CPU"
            )
        except Refused as rule:
            why = f"a GPU's compiler refuses this: {rule}"
        return asm[0].replace(f'"{asm["text"]}"', f'"{why}"', 1)

    return _ASM.sub(replaced, text)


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


class _Translator:
    """Translates one asm statement."""

    def __init__(self, asm: re.Match[str], line: int) -> None:
        self.asm = asm
        self.line = line
        self.place = "".join(re.findall(r", !dbg !\d+", asm[0]))
        self.out: list[str] = []
        self.registers: dict[str, str] = {}
        self.operands = _operands(asm)
        self.rules = Rules(self.operands)

    def instructions(self) -> str:
        for number, operand in enumerate(self.operands):
            if operand.value:
                # A "+r" operand comes twice. As an input, it names its output's number.
                name = operand.constraint if operand.constraint.isdigit() else number
                self.registers[f"${name}"] = self._bits(operand.type, operand.value)
        *statements, unfinished = self._statements()
        for statement in [*statements, unfinished]:
            if statement:
                self._translate(statement)
        if unfinished or "" in statements:
            raise Refused("each instruction ends with one semicolon")
        self._give_outputs(sum(not operand.value for operand in self.operands))
        return "\n".join(self.out)

    def _statements(self) -> list[str]:
        text = re.sub(r"\\(\w\w)", lambda code: chr(int(code[1], 16)), self.asm["text"])
        text = re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)
        if text.count("{") != text.count("}"):
            raise Unsupported("braces that do not pair up within one asm statement")
        # A brace at the start of a statement opens or closes a scope.
        return [each.lstrip("{} \t\n").rstrip() for each in text.split(";")]

    def _emit(self, instruction: str, name: str | None = None) -> str:
        name = name or f"%ptx.{self.asm.start()}.{len(self.out)}"
        self.out.append(f"  {name} = {instruction}{self.place}")
        return name

    def _bits(self, type_: str, value: str) -> str:
        if type_ == "ptr":
            return self._emit(f"ptrtoint ptr {value} to i64")
        if type_ in ("float", "double"):
            integer = "i32" if type_ == "float" else "i64"
            value = self._emit(f"bitcast {type_} {value} to {integer}")
            type_ = integer
        return value if type_ == "i64" else self._emit(f"zext {type_} {value} to i64")

    def _typed(self, bits: str, type_: str) -> str:
        if type_ == "ptr":
            return self._emit(f"inttoptr i64 {bits} to ptr")
        integer = {"float": "i32", "double": "i64"}.get(type_, type_)
        if integer != "i64":
            bits = self._emit(f"trunc i64 {bits} to {integer}")
        return self._emit(f"bitcast {integer} {bits} to {type_}")

    def _give_outputs(self, count: int) -> None:
        if not count:
            return
        type_ = self.asm["type"]
        if count == 1:
            value = self._typed(self.registers.get("$0", "0"), type_)
        else:
            value = "poison"
            for number, field in enumerate(split(type_.strip("{ }"))):
                part = self._typed(self.registers.get(f"${number}", "0"), field)
                inserted = f"{type_} {value}, {field} {part}, {number}"
                value = self._emit(f"insertvalue {inserted}")
        self._emit(f"freeze {type_} {value}", self.asm["result"])

    def _value(self, operand: str) -> str:
        """A register, a number, or an address such as [$1 + 16]."""
        operand = operand.strip("[] \t\n")
        if operand in self.registers:
            return self.registers[operand]
        if "+" in operand:
            base, offset = map(self._value, operand.split("+", 1))
            offset = self._emit(f"trunc i64 {offset} to i32")
            offset = self._emit(f"sext i32 {offset} to i64")
            return self._emit(f"add i64 {base}, {offset}")
        if re.fullmatch(r"0[fF][\da-fA-F]{8}", operand):
            return str(int(operand[2:], 16))
        if re.fullmatch(r"-?\d+\.\d*", operand):
            return str(int.from_bytes(struct.pack("<f", float(operand)), "little"))
        if INTEGER.fullmatch(operand):
            return str(int(operand.removesuffix("U"), 0) % 2**32)
        raise Unsupported("the operand " + re.sub(r"[^%\w.]+", " ", operand))

    def _call(self, function: str, outputs: list[str], *inputs: object) -> None:
        arguments = ", ".join(f"i64 {each}" for each in inputs)
        result = self._emit(f"call {_RESULT} @__ptx_{function}({arguments})")
        for number, output in enumerate(outputs):
            part = self._emit(f"extractvalue {_RESULT} {result}, {number}")
            self.registers[output] = self._emit(f"zext i32 {part} to i64")

    def _translate(self, statement: str) -> None:
        if statement.startswith(".reg"):
            self.rules.declare(statement)
            return
        parts = _STATEMENT.fullmatch(statement)
        if not parts:
            raise Unsupported("this statement")
        negated, predicate, name, rest = parts.groups()
        self.rules.check(predicate, name, rest)
        operands = [split(each.strip("{}")) for each in split(rest) if each]
        is_on = self._value(predicate) if predicate else "1"
        if negated:
            is_on = self._emit(f"xor i64 {is_on}, 1")
        try:
            if _COPY.fullmatch(name):
                self._copy(is_on, *(each for (each,) in operands))
            elif predicate:
                raise Unsupported(f"{name} under a predicate")
            elif operands:
                inputs = [[self._value(each) for each in it] for it in operands[1:]]
                self._operation(name, operands[0], inputs)
            elif name in ("cp.async.commit_group", "cp.async.wait_all"):
                self._call("commit_group", [])
                if name.endswith("all"):
                    self._call("wait_group", [], 0)
            else:
                raise Unsupported(name)
        except (TypeError, ValueError):
            raise Unsupported(f"{name} with these operands") from None
        except Unsupported as what:
            raise Unsupported(
                what if name in str(what) else f"{name} with {what}"
            ) from None

    def _copy(
        self, is_on: str, to: str, source: str, size: str, given: str | None = None
    ) -> None:
        addresses = self._value(to), self._value(source)
        wanted = self._value(size)
        read = self._value(given or size)
        if self.rules.kinds.get(given or "") == "p":  # Whether to ignore the source.
            ignores = self._emit(f"icmp ne i64 {read}, 0")
            read = self._emit(f"select i1 {ignores}, i64 0, i64 {wanted}")
        self._call("cp_async", [], *addresses, wanted, read, is_on, self.line)

    def _operation(
        self, name: str, outputs: list[str], inputs: list[list[str]]
    ) -> None:
        qualifiers = name.split(".")
        if form := _MMA.fullmatch(name):
            self._mma(form, outputs, *inputs)
        elif _LDMATRIX.fullmatch(name):
            ((address,),) = inputs
            if f"x{len(outputs)}" not in qualifiers:
                raise ValueError
            how = int("shared" in name), len(outputs), int("trans" in qualifiers)
            self._call("ldmatrix", outputs, address, *how, self.line)
        elif name == "cp.async.wait_group":
            self._call("wait_group", [], self._value(outputs[0]))
        elif name == "lop3.b32":
            (a,), (b,), (c,), (table,) = inputs
            self._call("lop3", outputs, a, b, c, table)
        elif name == "prmt.b32":
            (a,), (b,), (selectors,) = inputs
            self._call("prmt", outputs, a, b, selectors)
        elif name in ("ex2.approx.f32", "ex2.approx.ftz.f32"):
            ((x,),) = inputs
            self._call("ex2", outputs, x, int("ftz" in qualifiers))
        elif name in ("ex2.approx.f16", "ex2.approx.f16x2"):
            ((x,),) = inputs
            self._call("ex2_halves" if name.endswith("x2") else "ex2_half", outputs, x)
        else:
            self._helper(name, outputs[0], [each[0] for each in inputs])

    def _mma(
        self,
        form: re.Match[str],
        d: list[str],
        a: list[str],
        b: list[str],
        c: list[str],
    ) -> None:
        k = int(form[1])
        sums_are_half = form[2] == "f16"
        sums = 2 if sums_are_half else 4
        if [len(a), len(b), len(c), len(d)] != [k // 4, k // 8, sums, sums]:
            raise ValueError
        # The smaller forms ignore the registers that they lack.
        registers = [*[*a, 0, 0][:4], *[*b, 0][:2], *[*c, 0, 0][:4]]
        types = int(form[3] == "bf16"), int(sums_are_half)
        self._call("mma", d, *registers, k, *types, self.line)

    def _helper(self, name: str, output: str, inputs: list[str]) -> None:
        """Translates an instruction that makes a shared address or a predicate."""
        if re.fullmatch(rf"cvta\.to{_SHARED}\.u64", name):
            (pointer,) = inputs
            value = self._emit(f"urem i64 {pointer}, {SHARED_OFFSET}")
        elif name == "cvt.u32.u64":
            (wide,) = inputs
            value = self._emit(f"and i64 {wide}, {2**32 - 1}")
        elif found := re.fullmatch(r"setp\.(eq|ne)\.[bsu]32", name):
            left, right = inputs
            holds = self._emit(f"icmp {found[1]} i64 {left}, {right}")
            value = self._emit(f"zext i1 {holds} to i64")
        else:
            raise Unsupported(name)
        self.registers[output] = value
