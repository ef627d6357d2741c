"""What NVIDIA's compilers refuse, among the PTX that the CPU device could run.

An operand's kind is a letter. A register has that of its asm constraint, or p for a
predicate. A constant has n if it is an integer, and x if it is not.
"""

import re
from dataclasses import dataclass

from ..ir import split

INTEGER = re.compile(r"-?(?:0[xX][\da-fA-F]+|[1-9]\d*|0)U?")
# The LLVM types that each constraint takes, and what a user calls them.
_CONSTRAINTS = {
    "h": ("i16", "a 16-bit integer"),
    "r": ("i32", "a 32-bit integer"),
    "l": ("i64|ptr", "a 64-bit integer or a pointer"),
    "f": ("float", "a float"),
    "d": ("double", "a double"),
    "n": (r"i\d+", "an integer constant"),
}
_DECLARED = {"pred": "p", "f32": "f", "f64": "d", "f16x2": "r"}
_DECLARED_BY_BITS = {"16": "h", "32": "r", "64": "l"}
_BITS_OF_KIND = {"p": 1, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64}
_ADDRESS = r"\[[hrl](\+n)*\]"
_WORD = "[rfnx]"
# For each instruction, the kinds of its operands: as a pattern, and in words.
_OPERANDS = {
    r"cp\.async\.c[ag]\..*": (
        rf"{_ADDRESS},{_ADDRESS},n(\+n)*(,[rnp])?",
        "two addresses in brackets and a constant size (constraint n), and then perhaps"
        " a 32-bit source size or a predicate",
    ),
    r"cp\.async\.wait_group": (r"n(\+n)*", "a constant (constraint n)"),
    r"lop3\.b32": (
        rf"[rf],{_WORD},{_WORD},{_WORD},n",
        "four 32-bit operands and a constant table (constraint n)",
    ),
    r"prmt\.b32": (rf"[rf],{_WORD},{_WORD},{_WORD}", "four 32-bit operands"),
    r"ex2\.approx(\.ftz)?\.f32": ("[rf],[rfx]", "two floats (constraint f)"),
    r"ex2\.approx\.f16": ("h,h", "two 16-bit registers (constraint h)"),
    r"ex2\.approx\.f16x2": ("r,r", "two 32-bit registers (constraint r)"),
    r"ldmatrix\..*\.m8n8.*": (
        rf"\{{[rf,]+\}},{_ADDRESS}",
        "32-bit registers in braces, and an address in brackets",
    ),
    r"mma\..*\.m16n8k(8|16)\..*16\.f32": (
        r"\{[rf,]+\}(,\{[n,]*r[rn,]*\}){2},\{[rfx,]+\}",
        "four lists in braces: A and B with constraint r, and the sums with f",
    ),
    r"mma\..*\.m16n8k(8|16)\..*16\.f16": (
        r"\{[r,]+\}(,\{[n,]*r[rn,]*\}){3}",
        "four lists in braces, with constraint r",
    ),
    r"cvta\.to\.shared.*\.u64": ("l,[ln]", "two 64-bit operands (constraint l)"),
    r"cvt\.u32\.u64": ("[rl],[ln]", "a 32-bit register and a 64-bit one"),
    r"setp\.(eq|ne)\.b32": (
        rf"p,{_WORD},{_WORD}",
        "a predicate and two 32-bit operands",
    ),
    r"setp\.(eq|ne)\.[su]32": ("p,[rn],[rn]", "a predicate and two 32-bit integers"),
}


class Refused(Exception):
    """PTX that NVIDIA's compilers refuse. The message says which rule it breaks."""


@dataclass(frozen=True)
class Operand:
    """An asm statement's operand, with its LLVM type. An output has no `value`."""

    constraint: str
    type: str
    value: str = ""


class Rules:
    """Checks one asm statement, an instruction at a time."""

    def __init__(self, operands: list[Operand]) -> None:
        self.kinds: dict[str, str] = {}
        self._constants: dict[str, str] = {}
        for number, operand in enumerate(operands):
            letter = operand.constraint.lstrip("=&")
            if letter.isdigit():  # The input half of a "+r".
                continue
            if letter not in _CONSTRAINTS:
                raise Refused(f"CUDA has no constraint {letter}")
            types, wanted = _CONSTRAINTS[letter]
            is_variable = letter == "n" and operand.value.startswith("%")
            if is_variable or not re.fullmatch(types, operand.type):
                raise Refused(
                    f"operand %{number} has constraint {letter}, so it must be {wanted}"
                )
            self.kinds[f"${number}"] = letter
            if letter == "n":
                self._constants[f"${number}"] = operand.value

    def declare(self, statement: str) -> None:
        """Takes note of a statement such as `.reg .b32 low, high, spare<4>`."""
        parts = re.fullmatch(r"\.reg\s*\.(\w+)\s*(.*)", statement, re.S)
        if not parts:
            raise Refused(".reg takes a type, such as .b32, and then names")
        type_, names = parts.groups()
        kind = _DECLARED.get(type_) or _DECLARED_BY_BITS.get(type_[1:], "?")
        for name, count in re.findall(r"(%?\w+)\s*(?:<(\d+)>)?", names):
            for suffix in range(int(count)) if count else [""]:
                self.kinds[f"{name}{suffix}"] = kind

    def check(self, predicate: str | None, name: str, operands: str) -> None:
        if predicate and self._kinds_in(predicate) != "p":
            raise Refused("an @ takes a predicate: declare one with .reg .pred")
        if "L2::cache_hint" in name:  # The last operand is then the cache policy.
            operands = ", ".join(split(operands)[:-1])
        if name.startswith("ldmatrix"):
            _check_ldmatrix(name.split("."))
        if re.fullmatch(r"mma\..*\.f16\.bf16\.bf16\.f16", name):
            raise Refused("an mma of bfloat16 has float32 sums")
        for instruction, (pattern, wanted) in _OPERANDS.items():
            if re.fullmatch(instruction, name):
                kinds = self._kinds_in(operands)
                # Other signs are arithmetic, which the CPU device may lack.
                is_plain = re.fullmatch(r"[][{}\w,+?]*", kinds)
                if is_plain and not re.fullmatch(pattern, kinds):
                    raise Refused(f"{name} takes {wanted}")
        if re.match(r"cp\.async\.c[ag]\.", name):
            self._check_copy(name, split(operands)[2:])

    def check_operand(
        self, operand: str, type_: str, bits: int, may_be_wider: bool
    ) -> None:
        """Holds a register to the size of its instruction's type, such as f16x2."""
        if type_ in ("f32", "f64") and INTEGER.fullmatch(operand):
            raise Refused(f"a constant of type .{type_} is written {operand}.0")
        size = _BITS_OF_KIND.get(self.kinds.get(operand, ""), bits)
        if size < bits or (size > bits and not may_be_wider):
            name = operand.replace("$", "operand %")
            raise Refused(f"{name} has {size} bits, and .{type_} takes {bits}")

    def _kinds_in(self, operands: str) -> str:
        """The operands with a letter for each name or number, as in `[r+n],[l],n`."""

        def kind(word: re.Match[str]) -> str:
            if word[0] in self.kinds:
                return self.kinds[word[0]]
            if INTEGER.fullmatch(word[0]):
                return "n"
            if re.match(r"-?\d", word[0]):
                return "x"
            raise Refused(f"{word[0]} is not declared in this asm statement")

        return re.sub(r"\s", "", re.sub(r"-?[$%\w.]+", kind, operands))

    def _check_copy(self, name: str, sizes: list[str]) -> None:
        if re.search(r"L2::(?!(64|128|256)B|cache_hint)", name):
            raise Refused("cp.async prefetches 64B, 128B or 256B")
        size, given = [*map(self._constant, sizes), None, None][:2]
        if size is None:
            return
        if ".cg." in name and size != 16:
            raise Refused(
                f"cp.async.cg copies 16 bytes, not {size}. For 4 or 8, use .ca"
            )
        if size not in (4, 8, 16):
            raise Refused(f"cp.async.ca copies 4, 8 or 16 bytes, not {size}")
        if given is not None and not 0 <= given <= size:
            raise Refused(f"this cp.async can read 0 to {size} bytes, not {given}")

    def _constant(self, operand: str) -> int | None:
        text = self._constants.get(operand, operand)
        return int(text.removesuffix("U"), 0) if INTEGER.fullmatch(text) else None


def _check_ldmatrix(qualifiers: list[str]) -> None:
    if {"m16n16", "m8n16"} & set(qualifiers):  # Newer GPUs have these shapes.
        return
    counts = [each for each in qualifiers if re.fullmatch(r"x\d", each)]
    has_all = {"sync", "aligned", "m8n8", "b16"} <= set(qualifiers)
    if not has_all or len(counts) != 1 or qualifiers.count("trans") > 1:
        raise Refused(
            "ldmatrix is written ldmatrix.sync.aligned.m8n8.x4.shared.b16, with one of"
            " .x1, .x2 and .x4, and perhaps a .trans"
        )
