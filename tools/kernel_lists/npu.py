"""The kernels of `npu`."""

from minikernels import Kernel
from minikernels.npu.tiles.vector import KERNELS


def instances() -> list[Kernel]:
    return [KERNELS.get("vector_unit")]
