"""The workbook's own kernels."""

from pathlib import Path

from minikernels.runtime import Kernel, KernelFolder

FOLDER = KernelFolder(Path(__file__).parent)
get = FOLDER.get


def instances() -> list[Kernel]:
    return [
        get(name) for name in ("sign", "read_global", "read_shared", "causal_attention")
    ]
