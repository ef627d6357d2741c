"""The engine's own kernels, by name: `get("relu")`. Its matmuls are `gemm`'s."""

from pathlib import Path

from ..runtime import KernelFolder

get = KernelFolder(Path(__file__).parent).get
