"""The checks before a launch, and the copying of host arrays to the device and back."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .arrays import Call, library_of, view
from .backend import (
    MAX_STATIC_SHARED,
    MAX_THREADS,
    Array,
    Device,
    Dimensions,
    Geometry,
    Program,
    Shape,
)
from .errors import ArgumentError, LaunchError
from .source.signature import Parameter, describe
from .source.structs import Layout, fields_of


def ceil_div(n: int, size: int) -> int:
    """How many blocks or tiles of `size` it takes to cover `n`."""
    return (n + size - 1) // size


def _shape(kernel: str, what: str, given: Dimensions, limits: Shape) -> Shape:
    sizes = tuple(given) if isinstance(given, tuple | list) else (given,)
    are_whole = all(isinstance(size, Integral) for size in sizes)
    if not are_whole or not 1 <= len(sizes) <= 3:
        raise ArgumentError(
            f"{kernel}: {what} must be a whole number or a tuple of up to three, "
            f"not {given!r}"
        )
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    for size, limit in zip((x, y, z), limits, strict=True):
        if not 1 <= size <= limit:
            raise LaunchError(
                f"{kernel}: a {what} of {given} is outside CUDA's limits, "
                f"which are (1, 1, 1) to {limits}"
            )
    return x, y, z


def checked_geometry(
    kernel: str, grid: Dimensions, block: Dimensions, shared_mem: int
) -> Geometry:
    """A launch's sizes, if they are within CUDA's limits."""
    blocks = _shape(kernel, "grid", grid, (2**31 - 1, 65535, 65535))
    threads = _shape(kernel, "block", block, (1024, 1024, 64))
    if math.prod(threads) > MAX_THREADS:
        raise LaunchError(
            f"{kernel}: a block of {block} has {math.prod(threads)} threads; the most"
            f" is {MAX_THREADS}"
        )
    if not isinstance(shared_mem, Integral) or int(shared_mem) < 0:
        raise LaunchError(
            f"{kernel}: shared_mem must be a number of bytes, not {shared_mem!r}"
        )
    return Geometry(blocks, threads, int(shared_mem))


def check_resources(
    kernel: str, program: Program, geometry: Geometry, device: Device
) -> None:
    """Refuses a block with more threads or shared memory than it can have."""
    if (threads := math.prod(geometry.block)) > program.max_threads:
        raise LaunchError(
            f"{kernel}: a block of {threads} threads is more than the"
            f" {program.max_threads} that this kernel's __launch_bounds__ or registers"
            " allow"
        )
    if program.static_shared > MAX_STATIC_SHARED:
        raise LaunchError(
            f"{kernel}: its __shared__ arrays take {program.static_shared:,} bytes, and"
            f" CUDA allows {MAX_STATIC_SHARED:,}. For more, use extern __shared__ and"
            " shared_mem."
        )
    if (shared := program.static_shared + geometry.shared_mem) > device.shared_memory:
        raise LaunchError(
            f"{kernel}: {shared:,} bytes of shared memory ({geometry.shared_mem:,} of"
            f" them from shared_mem) are more than the {device.shared_memory:,} that a"
            " block can have"
        )


def call_for(kernel: str, args: Sequence[object]) -> Call:
    """The `Call` for a launch, whose device is the one that holds its arrays."""
    if not isinstance(args, tuple | list):
        raise ArgumentError(
            f"{kernel}: args must be a tuple, such as (x,) or (x, n), not"
            f" {describe(args)}"
        )
    named = {
        f"argument {index + 1}{path}": value for index, path, value in fields_of(args)
    }
    try:
        return Call(**named)
    except TypeError as error:
        raise ArgumentError(f"{kernel}: {error}") from None


def checked_arguments(layout: Layout, args: Sequence[object]) -> list[Array | bytes]:
    """Each argument or field as an array, or as the bytes of a value.

    None is a null pointer.
    """
    checked: list[Array | bytes] = []
    for parameter, (_, _, value) in zip(
        layout.parameters, fields_of(args), strict=True
    ):
        if not parameter.is_pointer:
            checked.append(parameter.pack(value))
        elif value is None:
            checked.append(bytes(8))
        elif library_of(value):
            array = view(value)
            parameter.check_array(array.dtype, array.flags.c_contiguous)
            checked.append(array)
        else:
            raise ArgumentError(
                f"{parameter.label} is a pointer: pass an array, not {describe(value)}"
            )
    return checked


@dataclass
class Span:
    """A stretch of memory that holds one argument, or several that overlap."""

    start: int
    end: int
    members: dict[int, Array]

    def offset(self, index: int) -> int:
        return address_of(self.members[index]) - self.start

    def copied(self, call: Call) -> Array:
        """The span's bytes in new device memory.

        Arrays that overlap here overlap there.
        """
        memory = call.empty(self.end - self.start, np.uint8)
        for index, array in self.members.items():
            call.assign(self.part(memory, index), bytes_of(array))
        return memory

    def part(self, memory: Array, index: int) -> Array:
        start = self.offset(index)
        return memory[start : start + self.members[index].nbytes]

    def copy_back(
        self, call: Call, memory: Array, parameters: Sequence[Parameter]
    ) -> None:
        for index, array in self.members.items():
            if parameters[index].is_const:
                continue
            if isinstance(array, np.ndarray) and not array.flags.writeable:
                after = np.empty(array.nbytes, np.uint8)
                call.assign(after, self.part(memory, index))
                if not np.array_equal(after, bytes_of(array)):
                    raise LaunchError(
                        f"{parameters[index].label} is read-only, and the kernel wrote"
                        " it: pass a copy"
                    )
            else:
                call.assign(bytes_of(array), self.part(memory, index))


def address_of(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def spans_of(arrays: dict[int, Array]) -> list[Span]:
    """Groups the arrays that overlap. Each key is an argument's index."""
    spans: list[Span] = []
    for index, array in sorted(arrays.items(), key=lambda item: address_of(item[1])):
        start = address_of(array)
        if not spans or start >= spans[-1].end:
            spans.append(Span(start, start, {}))
        spans[-1].end = max(spans[-1].end, start + array.nbytes)
        spans[-1].members[index] = array
    return spans


@contextmanager
def on_device(
    call: Call, parameters: Sequence[Parameter], arguments: list[Array | bytes]
) -> Iterator[list[bytes]]:
    """Yields each argument's bytes, which for an array are its address on the device.

    Host arrays are copied to the device, and back again if the launch succeeds.
    """
    arrays = {
        index: value
        for index, value in enumerate(arguments)
        if not isinstance(value, bytes)
    }
    addresses = {index: call.backend.address(array) for index, array in arrays.items()}
    host_spans = spans_of(
        {index: array for index, array in arrays.items() if addresses[index] is None}
    )
    copies = [span.copied(call) for span in host_spans]
    for span, memory in zip(host_spans, copies, strict=True):
        base = call.backend.address(memory) or 0
        addresses |= {index: base + span.offset(index) for index in span.members}
    packed = list(arguments)
    for index, address in addresses.items():
        assert address is not None
        if address % parameters[index].alignment:
            raise LaunchError(
                f"{parameters[index].label} must start at a multiple of"
                f" {parameters[index].alignment} bytes"
            )
        packed[index] = address.to_bytes(8, "little")
    yield packed
    if host_spans:
        call.backend.synchronize()
    for span, memory in zip(host_spans, copies, strict=True):
        span.copy_back(call, memory, parameters)
