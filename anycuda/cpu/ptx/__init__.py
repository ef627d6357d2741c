"""Turns inline PTX into plain IR, and into calls of the functions in mk_ptx.h.

It works on the IR, where macros have been expanded and each operand has a value.
"""

import re

from ..ir import Module
from ..lowering import source_line
from . import conversions, floats, integers, memory, warp
from .rules import Refused
from .statement import ASM, Instruction, Statement, Unsupported

KEYWORD = re.compile(r"\b(?:__)?asm(?:__)?\b")
_BARE_REGISTER = re.compile(r'("[^"\n]*\bmov\.\w+\s+%\d+\s*,\s*)%(?=[a-z]{3})')
_TRANSLATORS = (
    conversions.TRANSLATORS
    | integers.TRANSLATORS
    | memory.TRANSLATORS
    | warp.TRANSLATORS
)


def for_clang(source: str) -> str:
    """The source with `%%laneid` for `%laneid`, since only nvcc takes both."""
    return _BARE_REGISTER.sub(r"\1%%", source)


def translated(text: str) -> str:
    """The IR with instructions in the place of its asm statements.

    One that cannot be translated stays, with the reason as its text, so that it is
    refused only if the kernel uses it.
    """
    module = Module(text)

    def replaced(asm: re.Match[str]) -> str:
        try:
            return Statement(asm, source_line(module, asm[0])).translated(_translate)
        except Unsupported as name:
            why = (
                f"the CPU device lacks {name}. Run it on a GPU, or put it under"
                " #ifndef MK_CPU"
            )
        except Refused as rule:
            why = f"a GPU's compiler refuses this: {rule}"
        return asm[0].replace(f'"{asm["text"]}"', f'"{why}"', 1)

    return ASM.sub(replaced, text)


def has_its_functions(text: str) -> bool:
    """Whether translated IR defines each function of mk_ptx.h that it calls."""
    called = set(re.findall(r"@(?:mk|_)_ptx_\w+", text))
    return called <= set(re.findall(r"^define .*?(@\w+)\(", text, re.M))


def _translate(asm: Statement, instruction: Instruction) -> None:
    if floats.is_arithmetic(instruction):
        floats.arithmetic(asm, instruction)
    elif instruction.opcode in _TRANSLATORS:
        _TRANSLATORS[instruction.opcode](asm, instruction)
    else:
        raise Unsupported(instruction.name)
