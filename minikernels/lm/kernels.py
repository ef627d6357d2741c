"""The language model's own kernels. Its matmuls are `gemm`'s."""

from pathlib import Path

from ..runtime import KernelFolder

FOLDER = KernelFolder(Path(__file__).parent)
get = FOLDER.get

DTYPES = ("float32", "float16", "bfloat16")
