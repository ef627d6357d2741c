"""A struct that is passed as a dict of its fields, some of which may be arrays.

Its fields are checked and moved as if each were an argument, and then put together.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import ArgumentError, KernelError
from .signature import Parameter
from .unit import Source

_FIELD = re.compile(r"(?:\.[A-Za-z_]\w*|\[\d+\])+", re.ASCII)


@dataclass(frozen=True)
class Layout:
    """A kernel's parameters, with each dict's fields in the place of its struct.

    `places` has, for each, the argument that it is part of and its offset there.
    """

    parameters: tuple[Parameter, ...]
    places: tuple[tuple[int, int], ...]
    sizes: tuple[int, ...]

    @property
    def pointers(self) -> list[tuple[int, int]]:
        pairs = zip(self.parameters, self.places, strict=True)
        return [place for parameter, place in pairs if parameter.is_pointer]

    def joined(self, pieces: Sequence[bytes]) -> list[bytes]:
        """The bytes of each argument. A field that was not given is zero."""
        arguments = [bytearray(size) for size in self.sizes]
        for piece, (index, offset) in zip(pieces, self.places, strict=True):
            arguments[index][offset : offset + len(piece)] = piece
        return [bytes(argument) for argument in arguments]


def fields_of(args: Sequence[Any]) -> Iterator[tuple[int, str, Any]]:
    """Each value, with its argument's index and its path there, such as ".shape[1]"."""
    for index, value in enumerate(args):
        if isinstance(value, dict):
            yield from ((index, path, field) for path, field in _inside(value, ""))
        else:
            yield index, "", value


def _inside(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, field in value.items():
            yield from _inside(field, f"{path}.{name}")
    elif isinstance(value, list):
        for index, element in enumerate(value):
            yield from _inside(element, f"{path}[{index}]")
    else:
        yield path, value


def layout_of(
    source: Source,
    parameters: Sequence[Parameter],
    args: Sequence[Any],
    compiled: Callable[[Source], Sequence[Parameter]],
) -> Layout:
    """The layout of these arguments. `compiled` gives a source's parameters."""
    if len(args) != len(parameters):
        raise ArgumentError(
            f"{source.name} takes {len(parameters)} arguments, and was given"
            f" {len(args)}"
        )
    flat = []
    places = []
    for index, (parameter, value) in enumerate(zip(parameters, args, strict=True)):
        if not isinstance(value, dict):
            flat.append(parameter)
            places.append((index, 0))
            continue
        if parameter.is_pointer or parameter.dtype is not None:
            raise ArgumentError(f"{parameter.label} is no struct, but was given a dict")
        paths = [path for path, _ in _inside(value, "")]
        for field, offset in _fields(source, parameter, paths, compiled):
            flat.append(field)
            places.append((index, offset))
    sizes = [8 if each.is_pointer else each.size for each in parameters]
    return Layout(tuple(flat), tuple(places), tuple(sizes))


def _fields(
    source: Source,
    struct: Parameter,
    paths: list[str],
    compiled: Callable[[Source], Sequence[Parameter]],
) -> Iterator[tuple[Parameter, int]]:
    """Each field as a parameter, with its offset in the struct.

    It compiles a kernel with two parameters for each field. One has the field's type,
    and the size of what the other points to tells its offset.
    """
    declared = []
    checks = []
    for path in paths:
        if not _FIELD.fullmatch(path):
            raise ArgumentError(f"{struct.label} has no field named {path[1:]!r}")
        value = f"mk::Value<decltype(((mk_struct*)0)->{path[1:]})>"
        declared.append(f"{value}::type")
        declared.append(f"mk::Bytes<MK_OFFSET(mk_struct, {path[1:]}) + 1>*")
        advice = f"{path[1:]} is an array inside the struct: give it a list"
        checks.append(f'static_assert(!{value}::is_array, "{advice}");')
        for subscript in re.finditer(r"\[(\d+)\]", path):
            name = path[1 : subscript.start()]
            array = f"((mk_struct*)0)->{name}"
            fits = f"{subscript[1]} < sizeof({array}) / sizeof({array}[0])"
            checks.append(f'static_assert({fits}, "the list for {name} is too long");')
    argument = f"mk::Argument<{struct.position - 1}, decltype(&{source.name})>::type"
    lines = [
        source.text,
        f"using mk_struct = {argument};",
        *checks,
        f"__global__ void mk_fields({', '.join(declared)}) {{}}",
    ]
    try:
        found = compiled(replace(source, text="\n".join(lines), name="mk_fields"))
    except KernelError as error:
        why = re.search(r"^line \d+: (.*)", str(error), re.M)
        raise ArgumentError(
            f"{struct.label} does not fit this dict: {why[1] if why else error}"
        ) from None
    for path, field, marker in zip(paths, found[::2], found[1::2], strict=True):
        name = struct.name + path
        own = replace(field, kernel=struct.kernel, position=struct.position, name=name)
        yield own, marker.size - 1
