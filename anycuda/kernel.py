"""One CUDA kernel, for whichever device there is."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from . import devices, launch
from .arrays import asnumpy, interceptor
from .backend import Array, Device, Dimensions, Program, printf_file
from .errors import CrashError, KernelError
from .gpu.inspection import Inspection, inspect
from .gpu.shortcuts import Shortcuts
from .kernel_code import KernelCode, variables_for
from .locks import LOCKS, Lock
from .source.unit import Source, read
from .xray.estimate import Estimate, estimate
from .xray.report import Report
from .xray.run import examine


class Kernel(KernelCode):
    """The `__global__` function `name` of some CUDA C++.

    It is compiled when it is first launched.

    `name` may be an instance of a template, such as "scale<float>". `defines` are
    macros, and `arch` is the lowest architecture that can run the kernel (80 for
    sm_80). Its headers are looked for in `folders`, and then in `include_folders`. They
    are read now, so make the kernel again after changing one.

    Kernels of one source and `defines` share its `__device__` and `__constant__`
    variables. Making a kernel again starts new ones, which later kernels then share.
    """

    def __init__(
        self,
        source: str,
        name: str,
        defines: Mapping[str, object] | None = None,
        *,
        arch: int = 0,
        folders: Sequence[Path | str] = (".",),
    ) -> None:
        super().__init__(Source.of(source, name, defines, folders=folders), arch)
        self.path: Path | None = None
        self._programs: dict[Device, Program] = {}
        self._shortcuts = Shortcuts()
        self._lock = Lock()

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        name: str,
        defines: Mapping[str, object] | None = None,
        *,
        arch: int = 0,
        folders: Sequence[Path | str] = (),
    ) -> Self:
        """A kernel in a .cu file, which may include the headers that lie beside it."""
        file = Path(path)
        kernel = cls(read(file), name, defines, arch=arch, folders=())
        kernel.path = file
        unit = Source.of(kernel.source, name, defines, file.parent, folders)
        if unit != kernel.unit:
            kernel.unit = unit
            kernel.variables = variables_for(unit)
        return kernel

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def __call__(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[object],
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
        args: Sequence[object],
        shared_mem: int = 0,
        *,
        snapshot_block: Dimensions = 0,
    ) -> Report:
        """The X-ray's `Report` on this launch, run on copies of its arrays.

        The report keeps the shared memory of the block with the index `snapshot_block`.
        """
        return examine(self, grid, block, args, shared_mem, snapshot_block)

    def estimate(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[object],
        shared_mem: int = 0,
        *,
        card: str = "H100",
    ) -> Estimate:
        """An `Estimate` of this launch's time on an "H100", an "H200" or a "T4".

        It needs no GPU: a few of the blocks run on the CPU, on copies of the arrays.
        """
        return estimate(self, grid, block, args, shared_mem, card)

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

    def set_variable(self, name: str, values: Array) -> None:
        """Fills a `__constant__` or `__device__` variable, like cudaMemcpyToSymbol.

        `values` is an array or a NumPy scalar of the variable's element type.
        """
        if not hasattr(values, "dtype"):
            raise TypeError(
                "values must be an array of the variable's type, not a"
                f" {type(values).__name__}"
            )
        array = np.asarray(asnumpy(values))
        size = self.compile().variable_size(name)
        if size is None:
            raise ValueError(
                f"{self.name} has no __constant__ or __device__ variable named {name!r}"
            )
        text = f"{self.source}\n__global__ void mk_variable(decltype(&{name})) {{}}"
        probe = replace(self.unit, text=text, name="mk_variable")
        (pointer,) = self._parameters_of(devices.device(), probe)
        if not pointer.takes(array.dtype):
            raise TypeError(
                f"{name} holds {pointer.dtype or 'structs'}, but values holds"
                f" {array.dtype}"
            )
        if array.nbytes > size:
            raise ValueError(
                f"values has {array.nbytes} bytes, and {name} holds {size}"
            )
        with LOCKS["cpu"]:  # A launch on the CPU writes the variables when it ends.
            self.variables.write({name: array.tobytes()})

    def _explained(self, crash: CrashError, *call: Any) -> KernelError:
        """The error for a crash, with what the X-ray finds in the same launch."""
        # The kernel's output has been shown once already.
        token = printf_file.set(io.StringIO())
        try:
            findings = self.xray(*call).findings
        except KernelError:
            return crash
        finally:
            printf_file.reset(token)
        if not findings:
            return crash
        lines = [
            f"line {finding.line}: {finding.message}\n{self.unit.quote(finding.line)}"
            for finding in findings[:3]
        ]
        return CrashError(
            "\n".join([f"{crash} The X-ray says:", *lines]), findings[0].line
        )
