"""The workbook's own kernels."""

from pathlib import Path

from minikernels.runtime import KernelFolder

FOLDER = KernelFolder(Path(__file__).parent)
get = FOLDER.get
