"""One CUDA kernel, for whichever device there is."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from . import devices, launch
from .arrays import asnumpy, interceptor
from .backend import Device, Program, printf_file
from .errors import CrashError, KernelError, LaunchError
from .gpu.inspection import Inspection, inspect
from .gpu.shortcuts import Shortcuts
from .locks import LOCKS, Lock
from .source import lenient
from .source.signature import Parameter
from .source.structs import Layout, layout_of
from .source.unit import Source, read
from .source.variables import Variables, why_unfilled

Dimensions = int | Sequence[int]

# For each text, its newest variables and the names of the kernels that have them.
_newest: dict[Source, tuple[Variables, set[str]]] = {}
_newest_lock = Lock()


def _variables_for(source: Source) -> Variables:
    """Those of a new kernel: the ones that the other kernels of its text have.

    A kernel that is made again starts new ones, as running a CUDA program again would.
    """
    text = replace(source, name="")
    with _newest_lock:
        if text not in _newest or source.name in _newest[text][1]:
            _newest[text] = Variables(), set()
        variables, kernels = _newest[text]
        kernels.add(source.name)
        return variables


class Kernel:
    """The `__global__` function `name` of some CUDA C++.

    It is compiled when it is first launched.

    `name` may be an instance of a template, such as "scale<float>". `defines` are
    macros, and `arch` is the lowest architecture that can run the kernel (80 for
    sm_80). The source may include the headers in `include_folders`.

    Kernels of one source and `defines` share its `__device__` and `__constant__`
    variables. Making a kernel again starts new ones, which later kernels then share.
    """

    # The X-ray is built on this class, and puts its own functions here.
    examine: ClassVar[Callable[..., Any]]
    estimate_time: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        source: str,
        name: str,
        defines: Mapping[str, object] | None = None,
        *,
        arch: int = 0,
    ) -> None:
        self.unit = Source.of(source, name, defines)
        self.path: Path | None = None
        self.arch = arch
        self.variables = _variables_for(self.unit)
        self._programs: dict[Device, Program] = {}
        self._probes: dict[Source, Sequence[Parameter]] = {}
        self._shortcuts = Shortcuts()
        self._lock = Lock()
        self._has_warned = False

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        name: str,
        defines: Mapping[str, object] | None = None,
        *,
        arch: int = 0,
    ) -> Self:
        """A kernel in a .cu file, which may include the headers that lie beside it."""
        file = Path(path)
        kernel = cls(read(file), name, defines, arch=arch)
        kernel.path = file
        unit = Source.of(kernel.source, name, defines, file.parent)
        if unit != kernel.unit:
            kernel.unit = unit
            kernel.variables = _variables_for(unit)
        return kernel

    @property
    def source(self) -> str:
        return self.unit.text

    @property
    def name(self) -> str:
        return self.unit.name

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def __call__(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_mem: int = 0,
    ) -> None:
        """Launches the kernel, as `name<<<grid, block, shared_mem>>>(*args)` would.

        Arrays are updated in place. For a struct, pass a dict of its fields.
        """
        if intercept := interceptor.get():
            return intercept(self, grid, block, args, shared_mem)
        if self._shortcuts.launch(grid, block, args, shared_mem):
            return
        geometry = launch.checked_geometry(self.name, grid, block, shared_mem)
        with launch.call_for(self.name, args) as call:
            program = self.compile(call.device)
            launch.check_resources(self.name, program, geometry, call.device)
            self.check_variables(program)
            layout = self.layout(program, args, call.device)
            arguments = launch.checked_arguments(layout, args)
            try:
                with (
                    LOCKS[call.device.kind],
                    launch.on_device(call, layout.parameters, arguments) as packed,
                ):
                    program.launch(geometry, layout.joined(packed), layout.pointers)
            except CrashError as crash:
                raise self._explained(crash, grid, block, args, shared_mem) from None
            if call.gpu is not None:
                self._shortcuts.add(program, args, call.library)

    def xray(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        snapshot_block: Dimensions = 0,
    ) -> Any:
        """The X-ray's `Report` on this launch, run on copies of its arrays.

        The report keeps the shared memory of the block with the index `snapshot_block`.
        """
        return Kernel.examine(self, grid, block, args, shared_mem, snapshot_block)

    def estimate(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        card: str = "H100",
    ) -> Any:
        """An `Estimate` of this launch's time on an "H100", an "H200" or a "T4".

        It needs no GPU: a few of the blocks run on the CPU, on copies of the arrays.
        """
        return Kernel.estimate_time(self, grid, block, args, shared_mem, card)

    def inspect(self, arch: int = 90) -> Inspection:
        """What NVIDIA's compiler makes of the kernel for a GPU such as sm_90.

        It needs the "inspect" extra, and no GPU.
        """
        if isinstance(arch, int) and self.arch > arch:
            raise ValueError(f"{self.name} needs sm_{self.arch}, and arch is {arch}")
        return inspect(self.unit, arch)

    def compile(self, device: Device | None = None) -> Program:
        """Compiles now, so that a mistake in the source shows before any launch."""
        device = device or devices.device()
        with self._lock:
            if device not in self._programs:
                self.check_arch(device)
                program = devices.backend_of(device).compile(self.unit, self.variables)
                self.warn_once(program)
                self._programs[device] = program
            return self._programs[device]

    def layout(self, program: Program, args: Sequence[Any], device: Device) -> Layout:
        """The parameters that these arguments fill, a struct's fields among them."""
        compiled = partial(self._parameters_of, device)
        return layout_of(self.unit, program.parameters, args, compiled)

    def _parameters_of(self, device: Device, probe: Source) -> Sequence[Parameter]:
        """Those of a kernel that is compiled only to find out some types."""
        if probe not in self._probes:
            program = devices.backend_of(device).compile(probe, Variables())
            self._probes[probe] = program.parameters
        return self._probes[probe]

    def warn_once(self, program: Program) -> None:
        """Warns of what nvcc would refuse, wherever the kernel is first compiled."""
        if not self._has_warned:
            lenient.warn(self.unit, program.remarks)
            self._has_warned = True

    def check_arch(self, device: Device) -> None:
        if self.arch > device.arch:
            raise LaunchError(
                f"{self.name} needs an sm_{self.arch} GPU, and this device"
                f" ({device.name}) is sm_{device.arch}"
            )

    def check_variables(self, program: Program) -> None:
        """Refuses a launch that would read zeros where the program meant values."""
        for name in program.used_variables:
            if name in self.variables.values:
                continue
            if why := why_unfilled(self.unit, name):
                raise LaunchError(
                    f"{self.name} uses the variable {name}, and {why}. Call its"
                    f' .set_variable("{name}", values) first, with a NumPy array.'
                )

    def set_variable(self, name: str, values: Any) -> None:
        """Fills a `__constant__` or `__device__` variable, like cudaMemcpyToSymbol.

        `values` is an array or a NumPy scalar of the variable's element type.
        """
        if not hasattr(values, "dtype"):
            raise TypeError(
                "values must be an array of the variable's type, not a"
                f" {type(values).__name__}"
            )
        array = np.asarray(asnumpy(values))
        program = self.compile()
        if program.variable_size(name) is not None:
            text = f"{self.source}\n__global__ void mk_variable(decltype(&{name})) {{}}"
            probe = replace(self.unit, text=text, name="mk_variable")
            (pointer,) = self._parameters_of(devices.device(), probe)
            if not pointer.takes(array.dtype):
                raise TypeError(
                    f"{name} holds {pointer.dtype or 'structs'}, but values holds"
                    f" {array.dtype}"
                )
        self.load_variables(program, {name: array.tobytes()})

    def load_variables(self, program: Program, variables: Mapping[str, bytes]) -> None:
        for name, data in variables.items():
            size = program.variable_size(name)
            if size is None:
                raise ValueError(
                    f"{self.name} has no __constant__ or __device__ variable named"
                    f" {name!r}"
                )
            if len(data) > size:
                raise ValueError(
                    f"values has {len(data)} bytes, and {name} holds {size}"
                )
        with LOCKS["cpu"]:  # A launch there writes them when it ends.
            self.variables.write(variables)

    def _explained(self, crash: CrashError, *call: Any) -> KernelError:
        """Has the X-ray run the launch again, to find out where it crashed."""
        shown_once = printf_file.set(io.StringIO())
        try:
            findings = self.xray(*call).findings
        except KernelError:
            return crash
        finally:
            printf_file.reset(shown_once)
        if not findings:
            return crash
        lines = [
            f"line {finding.line}: {finding.message}\n{self.unit.quote(finding.line)}"
            for finding in findings[:3]
        ]
        return CrashError(
            "\n".join([f"{crash} The X-ray says:", *lines]), findings[0].line
        )
