"""The kernels of `engine`."""

from minikernels import Kernel
from minikernels.engine.kernels import get


def instances() -> list[Kernel]:
    return [get(name) for name in ("add", "add_bias", "relu", "softmax")]
