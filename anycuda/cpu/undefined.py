"""Makes arithmetic that C++ leaves undefined give what a GPU's instructions give."""

import re

_SHIFT = re.compile(
    r"  (%\S+) = (shl|lshr|ashr)(?: n[su]w| exact)* i(32|64) (\S+), (%\S+)"
)
_TO_INTEGER = re.compile(
    r"  (%\S+) = call i(8|16|32|64) @llvm\.(fpto[su]i)\.sat\.\S+"
    r"\((float|double) (\S+)\)"
)


def as_on_a_gpu(body: list[str]) -> list[str]:
    """Rewrites the shifts and conversions of a function's IR, with no debug info."""
    lines = []
    for number, line in enumerate(body):
        if shift := _SHIFT.fullmatch(line):
            lines += _shift(f"%mk.shift{number}", *shift.groups())
        elif conversion := _TO_INTEGER.fullmatch(line):
            lines += _to_integer(f"%mk.integer{number}", *conversion.groups())
        else:
            lines.append(line)
    return lines


def _shift(
    name: str, result: str, operation: str, bits: str, value: str, distance: str
) -> list[str]:
    """IR for a GPU's shift, which by an integer's width or more moves every bit out.

    A CPU would take the distance modulo the width.
    """
    kind = f"i{bits}"
    if operation == "ashr":
        emptied = f"ashr {kind} {value}, {int(bits) - 1}"
    else:
        emptied = f"and {kind} {value}, 0"
    return [
        f"  {name} = {operation} {kind} {value}, {distance}",
        f"  {name}.emptied = {emptied}",
        f"  {name}.fits = icmp ult {kind} {distance}, {bits}",
        f"  {result} = select i1 {name}.fits, {kind} {name}, {kind} {name}.emptied",
    ]


def _to_integer(
    name: str, result: str, bits: str, operation: str, real: str, value: str
) -> list[str]:
    """IR for a GPU's conversion, which goes to 32 or 64 bits and stops at the limits.

    A char or a short takes the low bits of that, so int8_t(200.0f) is -56. A NaN gives
    0 from a float to 32 bits, and otherwise the top bit alone.
    """
    wide_bits = max(int(bits), 32)
    wide = f"i{wide_bits}"
    intrinsic = f"@llvm.{operation}.sat.{wide}.{'f32' if real == 'float' else 'f64'}"
    for_nan = 0 if (real, wide_bits) == ("float", 32) else -(2 ** (wide_bits - 1))
    narrow = "trunc" if int(bits) < wide_bits else "bitcast"
    return [
        f"  {name} = call {wide} {intrinsic}({real} {value})",
        f"  {name}.is_nan = fcmp uno {real} {value}, 0.0",
        f"  {name}.wide = select i1 {name}.is_nan, {wide} {for_nan}, {wide} {name}",
        f"  {result} = {narrow} {wide} {name}.wide to i{bits}",
    ]
