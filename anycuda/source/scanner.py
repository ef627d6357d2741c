"""What can be read off CUDA source without a compiler. Nothing else parses it."""

import re
from dataclasses import dataclass

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.M)
DIRECTIVE = re.compile(r"(^[ \t]*#(?:.*\\\n)*.*)", re.M)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.S)
_BRACE = re.compile(r"(?<!')[{}]")
_IN_PARENTHESES = r"(?:[^()]|\([^()]*\))*"
_ATTRIBUTE = re.compile(
    rf"\b(?:__launch_bounds__|__cluster_dims__|__maxnreg__)\s*\({_IN_PARENTHESES}\)"
)
_ENABLE_IF = re.compile(r"(?:\w*::)*\benable_if(?:_t)?\s*<")
_CHARACTER = re.compile(r"'(?:\\.|[^'\\\n])'")
_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w\s:]*|extern\s*)")
_NOT_A_FUNCTION = re.compile(
    rf"\b(?:alignas|__align__|__attribute__|decltype)\s*\({_IN_PARENTHESES}\)"
)
_KERNEL_NAME = r"\b__global__\b[\w\s]*?(?P<name>\w+)\s*(?:<[^<>()]*>\s*)?\("
_KERNEL = re.compile(
    r"(?P<template>\btemplate\s*<[^;{}]*?>[^;{}()]*?)?"
    + _KERNEL_NAME
    + rf"(?P<parameters>{_IN_PARENTHESES})\)\s*(?P<end>[{{;])?"
)


@dataclass(frozen=True)
class Declaration:
    """A `__global__` function with a body."""

    name: str
    is_template: bool
    parameters: tuple[str, ...]


@dataclass(frozen=True)
class Item:
    """A declaration outside any function or struct, and the names that it declares."""

    start: int
    end: int
    code: str
    names: tuple[str, ...]
    is_function: bool


def blanked(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def without_comments(text: str) -> str:
    """The text with spaces for comments and strings, so all else keeps its place."""
    return _COMMENT_OR_STRING.sub(_blanked, text)


def kernel_heads(text: str) -> list[re.Match[str]]:
    """Where each `__global__` function is declared, up to its `end`: a `{` or `;`."""
    return list(_KERNEL.finditer(_bare(text)))


def first_kernel_name(text: str) -> str | None:
    """The name of the first kernel, even if its parameters cannot be read."""
    found = re.search(_KERNEL_NAME, _bare(text))
    return found["name"] if found else None


def declarations(text: str) -> list[Declaration]:
    return [
        Declaration(head["name"], bool(head["template"]), _names(head["parameters"]))
        for head in kernel_heads(text)
        if head["end"] != ";"
    ]


def macros_of(code: str) -> dict[str, str]:
    """Each macro's text. One that is defined several times gets all of its texts."""
    macros: dict[str, str] = {}
    for directive in DIRECTIVE.findall(code):
        if found := re.match(r"\s*#\s*define\s+(\w+)(.*)", directive, re.S):
            macros[found[1]] = macros.get(found[1], "") + found[2]
    return macros


def items_of(text: str) -> list[Item]:
    """The declarations of a file, and of its namespaces and `extern "C"` blocks."""
    code = _CHARACTER.sub(_blanked, DIRECTIVE.sub(_blanked, without_comments(text)))
    items = []
    start = 0
    at = 0
    while mark := re.compile(r"[{};]").search(code, at):
        at = mark.end()
        head = code[start : mark.start()]
        if mark[0] == "}" or (mark[0] == "{" and _SCOPE.fullmatch(head)):
            start = at
            continue
        function = _function_name(head)
        if mark[0] == "{":
            at = end_of_block(code, at)
            if not function or head.count("(") > head.count(")"):
                continue  # A struct or an initial value, which ends at a semicolon.
        whole = code[start:at]
        names = (function,) if function else _declared_names(whole)
        items.append(Item(start, at, whole, names, bool(function)))
        start = at
    return items


def _function_name(head: str) -> str | None:
    head = _NOT_A_FUNCTION.sub(" ", _bare(head))
    if re.search(r"\boperator\b", head) and "{" not in head:
        return "operator"
    head = _without_template(head)
    found = re.match(r"[^={(]*?(\w+)\s*(?:<[^(]*>\s*)?\((?!\s*\*)", head)
    return found[1] if found else None


def _without_template(code: str) -> str:
    """A declaration without the `template <...>` that it may start with."""
    template = re.match(r"\s*template\s*<", code)
    return code[_end_of_angles(code, template.end()) :] if template else code


def defined_names(text: str) -> set[str]:
    """The macros, functions, types and variables that a header gives its includer."""
    names = set(macros_of(without_comments(text)))
    for item in items_of(text):
        if item.is_function:
            names.update(item.names)
        else:
            code = _NOT_A_FUNCTION.sub(" ", _without_template(item.code))
            names.update(_declared_names(code))
    return names


def _declared_names(code: str) -> tuple[str, ...]:
    """The variables, types and enumerators that code declares, and a few too many."""
    if not re.match(r"\s*(?:typedef\s+)?enum\b", code):
        while (inner := re.search(r"\{[^{}]*\}", code)) is not None:
            code = f"{code[: inner.start()]};{code[inner.end() :]}"
    code = re.sub(r"=[^,;]*", ";", code)
    return tuple(re.findall(r"([A-Za-z_]\w*)\s*(?:[,;\[<{})]|:(?!:))", code))


def _end_of_angles(code: str, start: int) -> int:
    """The place after the > that closes the template arguments around `start`."""
    depth = 1
    for mark in re.compile(rf"\({_IN_PARENTHESES}\)|<=|>=|[<>]").finditer(code, start):
        depth += {"<": 1, ">": -1}.get(mark[0], 0)
        if depth == 0:
            return mark.end()
    return start


def definition(text: str, name: str) -> slice | None:
    """The lines of a function, method or struct, with the comment above it."""
    code = _bare(text)
    word = re.escape(name)
    struct = rf"struct (?:alignas\({_IN_PARENTHESES}\) )?{word}\b"
    function = rf"{word}(?:<[^<>]*>)?\s*\("
    start = r"(?:(?![ #])|  __device__ )"  # At the margin, or a struct's method.
    head = re.search(rf"^{start}.*\b(?:{struct}|{function})[^;{{]*\{{", code, re.M)
    if not head:
        return None
    lines = text.split("\n")
    first = code.count("\n", 0, head.start())
    lead_in = ("//", "template", "__global__", "__device__")
    while first > 0 and lines[first - 1].lstrip().startswith(lead_in):
        first -= 1
    return slice(first, code.count("\n", 0, end_of_block(code, head.end())) + 1)


def end_of_block(code: str, start: int) -> int:
    """The place after the } that closes the block in which `start` lies."""
    depth = 1
    for brace in _BRACE.finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(code)


def unclosed_brace(code: str) -> int | None:
    """The line of the last { that nothing closes."""
    opened: list[int] = []
    for brace in _BRACE.finditer(code):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            opened.pop()
    return code.count("\n", 0, opened[-1]) + 1 if opened else None


def _bare(text: str) -> str:
    """Blanks comments, attributes and enable_if, whose parentheses hide a name."""
    code = _ATTRIBUTE.sub(_blanked, without_comments(text))
    while condition := _ENABLE_IF.search(code):
        start = condition.start()
        end = _end_of_angles(code, condition.end())
        if code.startswith("::", end):
            end += 2
        code = code[:start] + blanked(code[start:end]) + code[end:]
    return code


def _blanked(match: re.Match[str]) -> str:
    return blanked(match[0])


def _names(parameters: str) -> tuple[str, ...]:
    flat = re.sub(r"\[[^\]]*\]|<[^<>]*>|=[^,]*|[()]", " ", parameters)
    words = [re.findall(r"\w+", parameter) for parameter in flat.split(",")]
    return tuple(each[-1] for each in words if each not in ([], ["void"]))
