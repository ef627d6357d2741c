"""The arrays of one launch, as the watcher and the user know them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Call
from ...backend import Array
from ...cpu.arena import round_up
from ...cpu.backend import CpuProgram
from ...launch import address_of, spans_of
from ...source.signature import is_bfloat16
from ...source.structs import Layout
from .tables import REGION, Space, made_up_address

FIRST_ARRAY_ARGUMENT = 9  # The watcher's arguments start with its tables.


@dataclass(frozen=True)
class NamedArray:
    """An array by its name in the source. `extents` is empty for a plain variable."""

    name: str
    extents: tuple[int, ...]
    element: int

    def at(self, offset: int) -> str:
        """The element at a byte offset, as the source would write it."""
        index = offset // max(self.element, 1)
        if len(self.extents) == 1:
            return f"{self.name}[{index}]"
        inner: list[int] = []
        for extent in reversed(self.extents[1:]):
            index, remainder = divmod(index, max(extent, 1))
            inner.insert(0, remainder)
        if not self.extents and index == 0:
            return self.name
        return self.name + "".join(f"[{each}]" for each in [index, *inner])

    def size_text(self) -> str:
        shape = " × ".join(map(str, self.extents)) or "1"
        noun = "element" if math.prod(self.extents) == 1 else "elements"
        return f"{self.name} has {shape} {noun}"


class Region(NamedTuple):
    """The start of a row of `tables.REGION`. native/tables.h explains the fields."""

    space: int
    size: int
    phase: int
    argument: int = -1
    variable: int = -1
    shadow: int = -1
    poison_width: int = 4
    address: int = 0
    unwritten: int = -1


class LaunchMemory:
    """Copies of a launch's arrays, and a region for each array in the kernel's reach.

    Region 0 stands for none.
    """

    # What to do about a pointer to no array.
    stray_advice = (
        "Make each pointer from an argument, or from an array of the kernel's."
    )

    def __init__(
        self,
        call: Call,
        program: CpuProgram,
        layout: Layout,
        arguments: list[Array | bytes],
        shared_mem: int,
    ) -> None:
        self._call = call
        self._program = program
        self._layout = layout
        self.parameters = layout.parameters
        self._regions = [Region(Space.CONSTANT, size=0, phase=0)]
        self.names = [NamedArray("", (), 1)]
        self.is_dynamic = [False]
        self.addresses: list[int] = []
        self.shadow_bytes = 0
        self.shared_bytes = 0
        self._packed: list[bytes] = list(arguments)
        self.has_null_pointer = any(
            parameter.is_pointer and isinstance(argument, bytes)
            for parameter, argument in zip(layout.parameters, arguments, strict=True)
        )
        self._add_variables(shared_mem)

        arrays = {
            index: argument
            for index, argument in enumerate(arguments)
            if not isinstance(argument, bytes)
        }
        self._spans = spans_of(arrays)
        self._copies = [span.copied(call) for span in self._spans]
        self._add_arguments()

    def _shadow(self, size: int) -> int:
        start = round_up(self.shadow_bytes, 1024)
        self.shadow_bytes = start + size
        return start

    def _add(
        self, named: NamedArray, region: Region, *, is_dynamic: bool = False
    ) -> int:
        self._regions.append(region)
        self.names.append(named)
        self.is_dynamic.append(is_dynamic)
        return len(self._regions) - 1

    def _add_variables(self, shared_mem: int) -> None:
        arrays = self._program.facts["arrays"]
        sizes = [
            shared_mem if array["size"] is None else array["size"] for array in arrays
        ]
        for array, size in zip(arrays, sizes, strict=True):
            if array["space"] == Space.SHARED:
                self.shared_bytes = max(self.shared_bytes, array["phase"] + size)
        self.shadow_bytes = self.shared_bytes  # The shadow starts with shared memory.

        symbols = [symbol for symbol, _, _ in self._program.facts["variables"]]
        for array, size in zip(arrays, sizes, strict=True):
            extents = array["extents"]
            is_dynamic = array["size"] is None
            if is_dynamic:
                row_bytes = array["element"] * math.prod(extents[1:])
                extents = [size // row_bytes, *extents[1:]]
            shadow = -1
            if array["space"] == Space.SHARED:
                shadow = array["phase"]
            elif array["space"] == Space.GLOBAL:
                shadow = self._shadow(size)
            variable = -1
            if array["symbol"] in symbols:
                variable = symbols.index(array["symbol"])

            named = NamedArray(array["name"], tuple(extents), array["element"])
            region = Region(
                array["space"], size, array["phase"], variable=variable, shadow=shadow
            )
            self._add(named, region, is_dynamic=is_dynamic)

    def _add_arguments(self) -> None:
        parameters = self.parameters
        for span, copy in zip(self._spans, self._copies, strict=True):
            is_read_only = all(parameters[index].is_const for index in span.members)
            shadow = None if is_read_only else self._shadow(copy.size)
            start = self._call.backend.address(copy) or 0
            for index, array in span.members.items():
                offset = span.offset(index)
                # A host array would be copied to fresh, aligned memory. A device array
                # is where it is.
                on_device = not isinstance(array, np.ndarray) or self._call.holds(array)
                phase = (address_of(array) if on_device else offset) % 256
                is_narrow = array.dtype == np.float16 or is_bfloat16(array.dtype)
                region = Region(
                    Space.GLOBAL,
                    array.nbytes,
                    phase,
                    argument=FIRST_ARRAY_ARGUMENT + len(self.addresses),
                    shadow=-1 if shadow is None else shadow + offset,
                    poison_width=2 if is_narrow else 4,
                )
                parameter = parameters[index]
                length = array.nbytes // parameter.size
                named = NamedArray(parameter.name, (length,), parameter.size)
                address = made_up_address(self._add(named, region), phase)
                self._packed[index] = address.to_bytes(8, "little")
                self.addresses.append(start + offset)

    def bounds_advice(self, region: int) -> str:
        return "Check the index against the array's size before using it."

    def arguments(self) -> list[bytes]:
        return self._layout.joined(self._packed)

    def regions(self) -> np.ndarray:
        table = np.zeros(len(self._regions), REGION)
        table[list(Region._fields)] = self._regions
        return table

    def holds_the_same(self, other: "LaunchMemory") -> bool:
        return all(map(np.array_equal, self._copies, other._copies))

    def copy_back(self) -> None:
        for span, copy in zip(self._spans, self._copies, strict=True):
            span.copy_back(self._call, copy, self.parameters)
