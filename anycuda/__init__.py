"""CUDA on any machine: one source runs on a GPU or on the CPU, with the same checks.

`xray` runs a launch on the CPU, and reports its races and its memory traffic.
"""

from .arrays import Call, asarray, asnumpy, empty, synchronize, zeros
from .backend import Array, Device
from .devices import device, use
from .errors import KernelError
from .kernel import Kernel
from .launch import ceil_div
from .launchers.folder import KernelFolder
from .source.lenient import NvccWarning
from .source.unit import include_folders
from .timing import Graph, Timer, Timing, measure
from .xray import xray

__all__ = [
    "Array",
    "Call",
    "Device",
    "Graph",
    "Kernel",
    "KernelError",
    "KernelFolder",
    "NvccWarning",
    "Timer",
    "Timing",
    "asarray",
    "asnumpy",
    "ceil_div",
    "device",
    "empty",
    "include_folders",
    "measure",
    "synchronize",
    "use",
    "xray",
    "zeros",
]
