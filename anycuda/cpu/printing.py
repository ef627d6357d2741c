"""Formats what a kernel gave to printf.

The worker does so after a launch. If it has died, its parent reads the same buffer.
Uses only the standard library.
"""

import ctypes
import mmap
import re
import struct
from collections.abc import Iterator
from typing import Any

BUFFER_WORDS = 1 << 21
BUFFER_SEGMENT = 0  # The segments that hold arrays are numbered from 1.

_FIELD = re.compile(
    r"%([-+ #0]*)(\d+|\*)?(\.\d*|\.\*)?(hh|h|ll|l|z|t|j)?([diuoxXcsfFeEgGaAp%])"
)
_BITS = {None: 32, "hh": 8, "h": 16}


def _next_int(values: Iterator[int]) -> int:
    return ctypes.c_int(next(values, 0)).value


def _field(match: re.Match[str], values: Iterator[int], strings: Iterator[str]) -> str:
    flags, width, precision, length, kind = match.groups()
    if kind == "%":
        return "%"
    if width == "*":
        width = str(_next_int(values))
    if precision == ".*":
        precision = f".{max(_next_int(values), 0)}"
    raw = next(values, 0)
    value: Any
    if kind in "diuoxX":
        bits = _BITS.get(length, 64)
        value = raw % 2**bits
        if kind in "di" and value >= 2 ** (bits - 1):
            value -= 2**bits
    elif kind in "fFeEgGaA":
        (value,) = struct.unpack("<d", raw.to_bytes(8, "little"))
        if kind in "aA":
            value = value.hex()
    elif kind == "s":
        value = next(strings, "")
    elif kind == "c":
        value = chr(raw % 256)
    else:
        value = hex(raw)
    if isinstance(value, str):
        kind = "s"
    return f"%{flags}{width or ''}{precision or ''}{kind}" % value


def _formatted(values: list[int], texts: bytes) -> str:
    format_, *rest = texts.decode(errors="replace").split("\0")
    numbers = iter(values)
    strings = iter(rest)
    return _FIELD.sub(lambda match: _field(match, numbers, strings), format_)


def buffer_in(memory: mmap.mmap) -> Any:
    return (ctypes.c_uint64 * BUFFER_WORDS).from_buffer(memory)


def text(buffer: Any, most_calls: int = BUFFER_WORDS) -> str:
    """The launch's output, block by block.

    A call's record holds its block, its count of values and its own length in words,
    then the values, and then the texts that native/printing.h copies.
    """
    lines: list[tuple[int, str]] = []
    note = ""
    at = 0
    while at + 3 <= BUFFER_WORDS and buffer[at + 2]:
        if len(lines) == most_calls:
            note = f"[after {most_calls:,} calls of printf, the rest is not shown]\n"
            break
        block, count, words = buffer[at : at + 3]
        end_of_values = at + 3 + count
        at += words
        start = ctypes.addressof(buffer) + 8 * end_of_values
        texts = ctypes.string_at(start, 8 * (at - end_of_values))
        values = buffer[end_of_values - count : end_of_values]
        lines.append((block, _formatted(values, texts)))
    lines.sort(key=lambda line: line[0])
    return "".join(line for _, line in lines) + note


def take_text(buffer: Any, words: int) -> str:
    """The output of a launch that ended, and asked for `words`. Clears the buffer."""
    printed = text(buffer)
    ctypes.memset(buffer, 0, 8 * min(words, BUFFER_WORDS))
    if words > BUFFER_WORDS:
        printed += "[printf's buffer is full; the rest is not shown]\n"
    return printed
