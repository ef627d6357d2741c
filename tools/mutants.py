"""Small mechanical changes to a program in CUDA C++ or Python.

Each is a slip that a reader could make.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from anycuda.source import scanner

_NUMBER = r"0x[\da-fA-F]+|\d+\.?\d*(?:e-?\d+)?[fu]?"
_NAME = r"\w+(?:\.\w+)*"
_TWO_SIGNS = r"\+\+|--|<<|>>|&&|\|\||//|::|[-+*/|<>=!]="
_TOKEN = re.compile(rf"{_NUMBER}|{_NAME}|{_TWO_SIGNS}|\S")
# The binary operators, from those that bind most tightly to those that bind least.
_LEVELS = ("* / // %", "+ -", "<< >>", "< <= > >=", "== !=", "&&", "||")
_PRECEDENCE = {
    sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()
}
_OTHER_BOUND = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_COMMUTATIVE = {"*", "+", "==", "!="}
_SEPARATORS = {",", ";", "?", ":", "=", "+=", "-=", "*=", "/=", "|=", "return", "in"}
_CONTROL = {"if", "for", "while"}
_TYPES = {"float", "int", "unsigned", "char", "bool", "half", "half2", "float4"}
_CONTEXT = 2  # A label shows this many tokens on each side of its change.


@dataclass(frozen=True)
class Mutant:
    """`label` gives the line and the change, as in "3: (i < n) -> (i <= n)"."""

    label: str
    source: str


@dataclass(frozen=True)
class Edit:
    """Puts `text` in the place of the tokens from `first` to `last`."""

    first: int
    last: int
    text: str


class Program:
    """The tokens from the place `start` on. `partner` gives a bracket's other half."""

    def __init__(self, source: str, language: str, start: int) -> None:
        self.source = source
        self.language = language
        code = scanner.without_comments(source) if language == "cuda" else source
        # After a # comes a directive in CUDA, and a comment in Python.
        code = re.sub(r"#[^\n]*", lambda rest: " " * len(rest[0]), code)
        self.tokens = list(_TOKEN.finditer(code, start))
        self.words = [token[0] for token in self.tokens]
        self.lines = [source.count("\n", 0, token.start()) + 1 for token in self.tokens]
        self.partner: dict[int, int] = {}
        opened = []
        for at, word in enumerate(self.words):
            if word in ("(", "[", "{"):
                opened.append(at)
            elif word in (")", "]", "}"):
                self.partner[at] = opened.pop()
                self.partner[self.partner[at]] = at

    def text(self, first: int, last: int) -> str:
        return self.source[self.tokens[first].start() : self.tokens[last].end()]

    def is_condition(self, bracket: int) -> bool:
        """Whether a bracket is one of the two round the head of an `if` or a loop."""
        return self.words[min(bracket, self.partner[bracket]) - 1] in _CONTROL

    def is_operator(self, at: int) -> bool:
        """Whether a token has two operands, unlike the signs in `-x` and `float* x`."""
        before = self.words[at - 1]
        if self.words[at] not in _PRECEDENCE or before in _TYPES | _SEPARATORS:
            return False
        if before == ")":
            return not self.is_condition(at - 1)
        return before == "]" or before[-1].isalnum()

    def reach(self, start: int, step: int, level: int) -> int:
        """The far end of the operand beside `start`.

        It runs up to an operator of this level or a looser one.
        """
        at = start
        while 0 <= (ahead := at + step) < len(self.words):
            word = self.words[ahead]
            if self.lines[ahead] != self.lines[start] or word in _SEPARATORS:
                break
            if self.is_operator(ahead) and _PRECEDENCE[word] >= level:
                break
            if ahead in self.partner:
                leads_out = (self.partner[ahead] - ahead) * step < 0
                if leads_out or word in ("{", "}") or self.is_condition(ahead):
                    break
                ahead = self.partner[ahead]
            at = ahead
        return at

    def operations(self) -> Iterator[tuple[int, int, int]]:
        """The first token, the operator and the last token of each binary operation."""
        for at in filter(self.is_operator, range(1, len(self.words))):
            level = _PRECEDENCE[self.words[at]]
            first = self.reach(at, -1, level + 1)
            last = self.reach(at, 1, level)
            if first < at < last:
                yield first, at, last

    def is_in_parentheses(self, at: int) -> bool:
        return any(self.words[i] == "(" and self.partner[i] > at for i in range(at))

    def edited(self, edit: Edit) -> Mutant:
        start = self.tokens[edit.first].start()
        end = self.tokens[edit.last].end()
        line = self.lines[edit.first]
        near = [
            at
            for at in range(edit.first - _CONTEXT, edit.last + _CONTEXT + 1)
            if self.lines[at : at + 1] == [line]
        ]
        before = self.source[self.tokens[near[0]].start() : start]
        after = self.source[end : self.tokens[near[-1]].end()]
        old = before + self.source[start:end] + after
        new = before + edit.text + after
        label = " ".join(f"{line}: {old} -> {new}".split())
        return Mutant(label, self.source[:start] + edit.text + self.source[end:])


def _bounds_off_by_one(program: Program) -> Iterator[Edit]:
    for at, word in enumerate(program.words):
        if word in _OTHER_BOUND and program.is_operator(at):
            yield Edit(at, at, _OTHER_BOUND[word])
        elif word.isdigit():
            yield Edit(at, at, str(int(word) + 1))
            if int(word):
                yield Edit(at, at, str(int(word) - 1))
    for _, at, last in program.operations():
        bound = program.text(at + 1, last)
        if program.words[at] in _OTHER_BOUND and not bound.isdigit():
            yield Edit(at + 1, last, f"{bound} - 1")


def _operands_swapped(program: Program) -> Iterator[Edit]:
    for first, at, last in program.operations():
        if program.words[at] not in _COMMUTATIVE:
            left = program.text(first, at - 1)
            right = program.text(at + 1, last)
            yield Edit(first, last, f"({right}) {program.words[at]} ({left})")
    for at, word in enumerate(program.words):
        if word == "?":
            colon = program.reach(at, 1, len(_LEVELS)) + 1
            last = program.reach(colon, 1, len(_LEVELS))
            if_true = program.text(at + 1, colon - 1)
            if_false = program.text(colon + 1, last)
            yield Edit(at + 1, last, f"{if_false} : {if_true}")


def _operands_dropped(program: Program) -> Iterator[Edit]:
    for first, at, last in program.operations():
        if program.words[at] in ("+", "-", "*", "/", "%", "&&", "||"):
            yield Edit(first, last, program.text(first, at - 1))
        if program.words[at] in ("+", "*", "&&", "||"):
            yield Edit(first, last, program.text(at + 1, last))


def _statements_dropped(program: Program) -> Iterator[Edit]:
    words = program.words
    lines = program.lines
    for at, word in enumerate(words):
        if program.language == "python":
            if at and lines[at] != lines[at - 1]:
                yield Edit(at, at + lines.count(lines[at]) - 1, "pass")
        elif word == "if":
            yield Edit(at, program.partner[at + 1], "")
        elif word == ";" and not program.is_in_parentheses(at):
            first = at
            while words[first - 1] not in (";", "{", "}"):
                if words[first - 1] == ")" and program.is_condition(first - 1):
                    break
                first -= 1
            yield Edit(first, at, ";")


def _arguments_zeroed(program: Program) -> Iterator[Edit]:
    """A call's argument or a subscript becomes 0."""
    for opening, closing in program.partner.items():
        follows_a_name = re.fullmatch(r"[A-Za-z_][\w.]*|\]", program.words[opening - 1])
        if program.words[opening] not in ("(", "[") or not follows_a_name:
            continue
        if program.is_condition(opening):
            continue
        at = opening
        while at < closing:
            last = program.reach(at, 1, len(_LEVELS))
            is_argument = last > at and program.words[at] in ("(", "[", ",", "=")
            if is_argument and program.text(at + 1, last) != "0.0f":
                yield Edit(at + 1, last, "0")
            at = last + 1


def _start_of_body(source: str, language: str, name: str) -> int:
    """The place of the { or the : after a function's parameters."""
    if language == "cuda":
        for head in scanner.kernel_heads(source):
            if head["name"] == name and head["end"] == "{":
                return head.start("end")
        if on_the_host := re.search(rf"\b{name}\([^()]*\) (?=\{{)", source):
            return on_the_host.end()
    elif definition := re.search(rf"\b{name}\(.*?\)(?=:\n)", source, re.S):
        return definition.end()
    raise ValueError(f"the solution defines no function named {name}")


def mutants_of(
    source: str, language: str, name: str, values: Mapping[str, Sequence[str]]
) -> list[Mutant]:
    """The mutants of the function `name`.

    `values` has, for some names in it, constants to put in their place.
    """
    start = _start_of_body(source, language, name)
    program = Program(source, language, start)
    kinds = (
        _bounds_off_by_one,
        _operands_swapped,
        _operands_dropped,
        _statements_dropped,
        _arguments_zeroed,
    )
    mutants = [program.edited(edit) for kind in kinds for edit in kind(program)]
    for variable, constants in values.items():
        uses = [at for at, word in enumerate(program.words) if word == variable]
        for constant in constants:
            body = re.sub(rf"\b{re.escape(variable)}\b", constant, source[start:])
            label = f"every {variable} -> {constant}"
            mutants.append(Mutant(label, source[:start] + body))
        mutants += [program.edited(Edit(at, at, constants[-1])) for at in uses]
    distinct: dict[str, Mutant] = {}
    for mutant in mutants:
        if mutant.source != source:
            distinct.setdefault(mutant.source, mutant)
    return list(distinct.values())
