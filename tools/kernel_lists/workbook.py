"""The kernels of `workbook`."""

from minikernels import Kernel
from minikernels.workbook.kernels import get


def instances() -> list[Kernel]:
    return [
        get(name) for name in ("sign", "read_global", "read_shared", "causal_attention")
    ]
