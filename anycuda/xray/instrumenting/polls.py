"""Finds the values that a kernel tests, and those that a loop may be waiting for.

A `volatile` load that polls is meant to meet another block's store. One that only takes
what it finds is in a race with that store.
"""

import re
from collections import defaultdict
from collections.abc import Callable

from ...cpu.ir import GLOBAL, split
from ...cpu.lowering import IMPORT

_NAME = re.compile(rf"%[\w.]+|{GLOBAL}")
_RESULT = re.compile(r"  (%[\w.]+) = (.*)")
_STORE = re.compile(r"  store (?:atomic |volatile )*(.*)")
_COPY = re.compile(r"  call void @llvm\.mem(?:cpy|move)[\w.]*\((.*)\)")
_CONDITION = re.compile(r"  (?:br|switch) i\d+ (%[\w.]+)")


def tested_values(
    body: list[str], variable_of: Callable[[str], str]
) -> tuple[set[str], set[str]]:
    """The values on which any branch depends, and those on which one in a loop does.

    `variable_of` names the variable that a pointer leads into.
    """
    sources = _sources(body, variable_of)
    in_loops = _lines_in_loops(body)
    return _behind_branches(body, sources), _behind_branches(in_loops, sources)


def _behind_branches(lines: list[str], sources: dict[str, list[str]]) -> set[str]:
    found = set()
    waiting = _CONDITION.findall("\n".join(lines))
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += sources[name]
    return found


def _lines_in_loops(body: list[str]) -> list[str]:
    labels = {}
    lines = []
    for index, line in enumerate(body):
        if label := re.match(r"([\w.]+):", line):
            labels[label[1]] = index
        for target in re.findall(r"label %([\w.]+)", line):
            if target in labels:
                lines += body[labels[target] : index + 1]
    return lines


def _sources(
    body: list[str], variable_of: Callable[[str], str]
) -> dict[str, list[str]]:
    """For each value and variable, the ones that it is made from."""
    sources: dict[str, list[str]] = defaultdict(list)
    exchanged: list[str] = []
    for line in body:
        if result := _RESULT.match(line):
            sources[result[1]] += _NAME.findall(result[2])
            # A shuffle or a vote gives its value to the scheduler, and then finds the
            # answer in the context.
            if "@mk_context" in line:
                sources[result[1]] += exchanged
                exchanged = []
        elif store := _STORE.match(line):
            value, pointer, *_ = split(store[1])
            sources[variable_of(pointer.split()[-1])] += _NAME.findall(value)
        elif copy := _COPY.match(line):
            pointer, value, *_ = split(copy[1])
            sources[variable_of(pointer.split()[-1])] += _NAME.findall(value)
        elif f"{IMPORT}mk_wait(" in line:
            exchanged = _NAME.findall(line)
    return sources
