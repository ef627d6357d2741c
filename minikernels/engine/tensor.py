"""A float32 array that stays on the device, and a small network's operations on it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from .. import gemm
from ..runtime import Array, Call, array_of, asnumpy, ceil_div, room_for
from . import kernels

_THREADS = 256


class Tensor:
    """A float32 array on the device. `Tensor((32, 784))` is that many zeros.

    `data` is the device array, for a kernel of your own.
    """

    data: Array

    def __init__(self, shape: int | Sequence[int]) -> None:
        if not isinstance(shape, int | np.integer | tuple | list):
            raise TypeError(
                f"shape must be a tuple of sizes, not a {type(shape).__name__}: see"
                " Tensor.from_host"
            )
        sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        with Call() as call, room_for(f"a tensor of shape {shape}"):
            self.data = call.zeros(sizes, np.float32)

    @classmethod
    def from_host(cls, values: Array) -> "Tensor":
        """A tensor with the shape of `values`, and a copy of them."""
        tensor = cls(real_array("values", values).shape)
        tensor.copy_from_host(values)
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def size(self) -> int:
        return int(self.data.size)

    def copy_from_host(self, values: Array) -> None:
        """Fills the tensor from `values`, which have its shape or are flat."""
        array = asnumpy(real_array("values", values))
        if array.shape not in (self.shape, (self.size,)):
            raise ValueError(
                f"values must have the shape {self.shape} or ({self.size},), not"
                f" {array.shape}"
            )
        with Call(data=self.data) as call:
            call.assign(self.data, array.reshape(self.shape))

    def to_host(self) -> np.ndarray:
        return asnumpy(self.data)

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> np.ndarray:
        if copy is False:
            raise ValueError(
                "a Tensor is on the device, so NumPy can only have a copy of it"
            )
        return np.asarray(self.to_host(), dtype)

    def __repr__(self) -> str:
        return f"Tensor({self.shape})"


def real_array(name: str, value: object) -> Array:
    """`value` as an array, if it holds real numbers."""
    array = array_of(name, value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(
            f"{name} must be an array of real numbers, not of {array.dtype}"
        )
    return array


def _data_of(**tensors: Tensor) -> list[Array]:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"{name} must be a Tensor, not a {type(tensor).__name__}: see"
                " Tensor.from_host"
            )
    return [tensor.data for tensor in tensors.values()]


def wrap_array(data: Array) -> Tensor:
    """Makes a `Tensor` of a float32 device array, with no copy."""
    tensor = Tensor.__new__(Tensor)
    tensor.data = data
    return tensor


def _launch(name: str, threads: int, inputs: list[Array], *sizes: int) -> Tensor:
    """Runs a kernel whose result has the shape of its first input."""
    with Call(x=inputs[0]) as call, room_for(f"the result of {name}"):
        y = call.empty(inputs[0].shape, np.float32)
        if y.size:
            args = (*map(call.input, inputs), y, *sizes)
            kernels.get(name)(ceil_div(threads, _THREADS), _THREADS, args)
        return wrap_array(call.result(y))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    with room_for("the result of matmul"):
        return wrap_array(gemm.matmul(*_data_of(a=a, b=b)))


def fused_linear_relu(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    """`relu(add_bias(matmul(a, b), bias))` in one kernel."""
    x, weights, bias_row = _data_of(a=a, b=b, bias=bias)
    with room_for("the result of fused_linear_relu"):
        return wrap_array(gemm.matmul(x, weights, bias=bias_row, relu=True))


def add(a: Tensor, b: Tensor) -> Tensor:
    inputs = _data_of(a=a, b=b)
    if a.shape != b.shape:
        raise ValueError(
            f"a and b must have one shape, not {a.shape} and {b.shape}; add_bias adds a"
            " row to every row"
        )
    return _launch("add", a.size, inputs, a.size)


def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    """Adds `bias` to every row."""
    inputs = _data_of(x=x, bias=bias)
    if not x.shape or bias.shape != x.shape[-1:]:
        raise ValueError(
            f"bias must be as long as a row of x, but x is {x.shape} and bias is"
            f" {bias.shape}"
        )
    return _launch("add_bias", x.size, inputs, x.size, bias.size)


def relu(x: Tensor) -> Tensor:
    inputs = _data_of(x=x)
    return _launch("relu", x.size, inputs, x.size)


def softmax(x: Tensor) -> Tensor:
    """Turns each row of scores into probabilities."""
    inputs = _data_of(x=x)
    if not x.shape:
        raise ValueError("x must have at least one dimension")
    rows = math.prod(x.shape[:-1])
    threads = 32 * rows  # A warp takes a row.
    return _launch("softmax", threads, inputs, rows, x.shape[-1])
