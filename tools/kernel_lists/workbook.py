"""The kernels of `workbook`."""

from minikernels.workbook.kernels import get

from minikernels import Kernel


def instances() -> list[Kernel]:
    return [
        get(name) for name in ("sign", "read_global", "read_shared", "causal_attention")
    ]
