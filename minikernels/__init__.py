"""The GPU kernels inside an inference engine, to read, run and X-ray, with or without a GPU."""

from .runtime import Kernel, KernelError, asarray, asnumpy, device, empty, use
from .xray import xray

__all__ = ["Kernel", "KernelError", "asarray", "asnumpy", "device", "empty", "use", "xray"]
