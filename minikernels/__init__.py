"""The GPU kernels inside an inference engine, to read, run and X-ray, on any laptop."""

from .runtime import (
    Kernel,
    KernelError,
    asarray,
    asnumpy,
    ceil_div,
    device,
    empty,
    use,
    zeros,
)
from .xray import xray

__all__ = [
    "Kernel",
    "KernelError",
    "asarray",
    "asnumpy",
    "ceil_div",
    "device",
    "empty",
    "use",
    "xray",
    "zeros",
]
