"""The kernels in this folder's .cu files. The matrix products are `gemm`'s."""

from pathlib import Path

from ..runtime import Kernel

_FOLDER = Path(__file__).parent

ADD = Kernel.from_file(_FOLDER / "elementwise.cu", "add")
ADD_BIAS = Kernel.from_file(_FOLDER / "elementwise.cu", "add_bias")
RELU = Kernel.from_file(_FOLDER / "elementwise.cu", "relu")
SOFTMAX = Kernel.from_file(_FOLDER / "softmax.cu", "softmax")


def instances() -> list[Kernel]:
    return [ADD, ADD_BIAS, RELU, SOFTMAX]
