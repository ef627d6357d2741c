"""Launches on a GPU that skip the checks, because one like them has passed.

The checks take ten times as long as the launch. Most depend only on its signature: the
arguments' types, and each array's element type, contiguity and GPU. So they are made
once for a signature. A launch that is in doubt gets the full checks, and their errors.
"""

import ctypes
import struct
import sys
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .. import launch
from ..backend import Dimensions
from ..errors import KernelError
from ..locks import LOCKS
from ..source.signature import Parameter

if TYPE_CHECKING:
    from .backend import GpuProgram

# The `struct` module's codes. It refuses a number that its type cannot hold.
_CODES = {"b1": "?", "f2": "e", "f4": "f", "f8": "d"}
_CODES |= {"i1": "b", "i2": "h", "i4": "i", "i8": "q"}
_CODES |= {"u1": "B", "u2": "H", "u4": "I", "u8": "Q"}
_SLOT_BYTES = 16  # Each argument starts at a multiple of this.


def signature_of(args: Sequence[Any]) -> tuple[Hashable, list[Any]]:
    """The signature of some arguments, and their values: of an array, its address."""
    cupy_array = getattr(sys.modules.get("cupy"), "ndarray", ())
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    signature: list[Any] = []
    values = []
    for value in args:
        if isinstance(value, cupy_array):
            memory = value.data
            signature.append((value.dtype, value.flags.c_contiguous, memory.device_id))
            values.append(memory.ptr)
        elif isinstance(value, tensor) and value.is_cuda:
            signature.append((value.dtype, value.is_contiguous(), value.get_device()))
            values.append(value.data_ptr())
        else:
            signature.append(type(value))
            values.append(0 if value is None else value)
    return tuple(signature), values


class Shortcut:
    """Launches a program on values whose signature has passed the checks."""

    def __init__(self, program: "GpuProgram", library: str) -> None:
        self._program = program
        self._stream = program.stream_finder(library)
        self._settings = lru_cache(maxsize=256, typed=True)(self._checked_settings)
        self._pointers: list[tuple[int, int]] = []  # Each one's place and alignment.
        self._packed_apart: list[tuple[int, Parameter]] = []  # Structs and vectors.

        layout = "<"
        offsets = []
        for index, parameter in enumerate(program.parameters):
            code = _code_of(parameter)
            if parameter.is_pointer:
                self._pointers.append((index, parameter.alignment))
            elif code is None:
                self._packed_apart.append((index, parameter))
            offsets.append(struct.calcsize(layout))
            layout += code or f"{parameter.size}s"
            layout += "x" * (-struct.calcsize(layout) % _SLOT_BYTES)

        # The driver takes a table of the arguments' addresses, and copies from there.
        self._layout = struct.Struct(layout)
        self._buffer = ctypes.create_string_buffer(self._layout.size)
        addresses = [ctypes.addressof(self._buffer) + offset for offset in offsets]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)
        self._table_address = ctypes.addressof(self._table)

    def launch(self, grid: Any, block: Any, values: list[Any], shared_mem: Any) -> bool:
        """Launches, or returns False, and then the full checks will say why not."""
        if not self._program.is_current():
            return False
        for index, alignment in self._pointers:
            if values[index] % alignment:
                return False
        if not isinstance(grid, (tuple, list)):
            grid = (grid,)
        if not isinstance(block, (tuple, list)):
            block = (block,)
        try:
            # The sizes go singly, so that the cache tells 1.0 from 1.
            stream = self._stream()
            settings = self._settings(stream, shared_mem, len(grid), *grid, *block)
            for index, parameter in self._packed_apart:
                values[index] = parameter.pack(values[index])
            with LOCKS["gpu"]:
                self._layout.pack_into(self._buffer, 0, *values)
                return self._program.try_launch(settings, self._table_address)
        except (KernelError, TypeError, OverflowError, struct.error):
            return False

    def _checked_settings(
        self, stream: int, shared_mem: Any, grid_rank: int, *sizes: Any
    ) -> Any:
        program = self._program
        grid, block = sizes[:grid_rank], sizes[grid_rank:]
        geometry = launch.checked_geometry(program.name, grid, block, shared_mem)
        launch.check_resources(program.name, program, geometry, program.device)
        with LOCKS["gpu"]:
            return program.settings(geometry, stream)


def _code_of(parameter: Parameter) -> str | None:
    if parameter.is_pointer:
        return "Q"
    if parameter.dtype is None or parameter.size != parameter.dtype.itemsize:
        return None
    return _CODES.get(f"{parameter.dtype.kind}{parameter.size}")


class Shortcuts:
    """A kernel's shortcuts, one for each signature that has passed."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Shortcut] = {}

    def add(self, program: Any, args: Sequence[Any], library: Any) -> None:
        signature, _ = signature_of(args)
        has_fields = any(isinstance(value, dict) for value in args)
        if signature not in self._known and not program.prints and not has_fields:
            self._known[signature] = Shortcut(program, library)

    def launch(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[object],
        shared_mem: int,
    ) -> bool:
        """Whether there was a shortcut, and it launched."""
        if not self._known or not isinstance(args, (tuple, list)):
            return False
        signature, values = signature_of(args)
        shortcut = self._known.get(signature)
        return shortcut is not None and shortcut.launch(grid, block, values, shared_mem)
