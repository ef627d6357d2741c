"""The part of a `Kernel` that its launches and its X-rays both need."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from . import devices
from .backend import Device, Program
from .errors import LaunchError
from .locks import Lock
from .source import lenient
from .source.signature import Parameter
from .source.structs import Layout, layout_of
from .source.unit import Source
from .source.variables import Variables, why_unfilled

# For each text, its newest variables and the names of the kernels that have them.
_newest: dict[Source, tuple[Variables, set[str]]] = {}
_newest_lock = Lock()


def variables_for(source: Source) -> Variables:
    """The variables of a new kernel, which the other kernels of its text share.

    A kernel that is made again starts new ones, as running a CUDA program again would.
    """
    text = replace(source, name="")
    with _newest_lock:
        if text not in _newest or source.name in _newest[text][1]:
            _newest[text] = Variables(), set()
        variables, kernels = _newest[text]
        kernels.add(source.name)
        return variables


class KernelCode:
    """A kernel's source and variables, and the checks that depend on them."""

    def __init__(self, unit: Source, arch: int) -> None:
        self.unit = unit
        self.arch = arch
        self.variables = variables_for(unit)
        self._probes: dict[Source, Sequence[Parameter]] = {}
        self._has_warned = False

    @property
    def source(self) -> str:
        return self.unit.text

    @property
    def name(self) -> str:
        return self.unit.name

    def layout(
        self, program: Program, args: Sequence[object], device: Device
    ) -> Layout:
        """The parameters that these arguments fill, a struct's fields among them."""
        compiled = partial(self._parameters_of, device)
        return layout_of(self.unit, program.parameters, args, compiled)

    def _parameters_of(self, device: Device, probe: Source) -> Sequence[Parameter]:
        """The parameters of a kernel that is compiled only to find out their types."""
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
