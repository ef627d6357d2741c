"""The kernels of `npu`."""

from minikernels import Kernel
from minikernels.npu.tiles.kernels import get


def instances() -> list[Kernel]:
    return [get("vector_unit")]
