"""The small interface that the GPU and CPU back ends both implement."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, TextIO

import numpy as np

from .source.lenient import Remark
from .source.signature import Parameter
from .source.unit import Source
from .source.variables import Variables

Array = Any  # A NumPy, CuPy or PyTorch array.
Dimensions = int | Sequence[int]  # A grid or a block, as a caller gives it.
Shape = tuple[int, int, int]  # The same, as x, y and z.
Places = Sequence[tuple[int, int]]  # Each is an argument's index, and an offset in it.

MAX_THREADS = 1024
REGISTERS_PER_SM = 65536
MAX_STATIC_SHARED = 48 * 1024

# Where a kernel's printf goes, if not to stdout. Unlike sys.stdout, this is each
# thread's own.
printf_file: ContextVar[TextIO | None] = ContextVar("printf_file", default=None)


@dataclass(frozen=True)
class Device:
    """A GPU, or the CPU in its place.

    `arch` is the compute capability as one number (75 for sm_75), `multiprocessors` the
    number of SMs, and `shared_memory` the most bytes of it that a block can have.
    """

    kind: str
    name: str
    arch: int
    multiprocessors: int
    shared_memory: int
    index: int = 0
    reason: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return f"<{self.kind} device: {self.name}>"


@dataclass(frozen=True)
class Geometry:
    """A launch's grid, its block, and its bytes of dynamic shared memory."""

    grid: Shape
    block: Shape
    shared_mem: int


class Program(Protocol):
    """A kernel compiled for one device."""

    static_shared: int
    max_threads: int
    remarks: list[Remark]
    used_variables: list[str]

    @property
    def parameters(self) -> tuple[Parameter, ...]: ...

    def variable_size(self, name: str) -> int | None:
        """The bytes of a `__constant__` or `__device__` variable, if it exists."""

    def launch(
        self, geometry: Geometry, arguments: list[bytes], pointers: Places = ()
    ) -> None:
        """Runs the kernel. `pointers` says where the arguments hold addresses."""


class Backend(Protocol):
    """One device's compiler, memory and queue of work."""

    def compile(self, source: Source, variables: Variables) -> Program: ...

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array: ...

    def address(self, array: Array) -> int | None:
        """Where the array is, if it is in this device's memory."""

    def synchronize(self) -> None: ...

    def mark(self) -> Any:
        """An event for the end of the work so far; None if it has ended already."""

    def wait_for(self, mark: Any) -> None:
        """Makes later work on the device wait for a `mark`. Python does not wait."""

    def is_capturing(self) -> bool:
        """Whether launches are going into a CUDA graph, so that none can be awaited."""
