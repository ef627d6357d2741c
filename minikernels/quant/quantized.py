"""A quantised matrix, and how one is made."""

import math
from dataclasses import dataclass, field
from numbers import Integral

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ..gemm.checks import checked_matrix
from ..runtime import Array, Call, array_of, asnumpy, ceil_div, library_of, whole_number
from . import kernels, reference

ALIGNMENT = 32  # An output's codes are padded to a multiple of this many.
_WEIGHTS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Quantized:
    """A quantised matrix of [inputs, outputs], on the device. `quantize` makes one.

    `packed` is uint32 [outputs, words], with each output's codes in the order of its
    inputs. `ranges` is [groups, outputs, 2], with each group's scale and offset.
    Neither may change, since kernels load them early.
    """

    shape: tuple[int, int]
    bits: int
    group_size: int
    packed: Array = field(repr=False)
    ranges: Array = field(repr=False)
    # An empty array of the kind that was quantised: NumPy, CuPy or PyTorch.
    _like: Array = field(default=None, repr=False)
    largest_scale: float = field(default=math.inf, repr=False)  # Or a bound on it.

    @property
    def dtype(self) -> np.dtype:
        return self.ranges.dtype

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes + self.ranges.nbytes

    def dequantize(self) -> Array:
        """Unpacks the whole matrix, into the kind and type of array that it was."""
        with Call(like=self.packed if self._like is None else self._like) as call:
            return call.result(self.unpack(call, 0, self.shape[1]))

    def unpack(self, call: Call, start: int, count: int) -> Array:
        """Unpacks `count` columns, from `start` on, into a new device array."""
        inputs, outputs = self.shape
        weight = call.empty((inputs, count), self.dtype)
        if weight.size:
            arrays = call.input(self.packed), call.input(self.ranges), weight
            args = (*arrays, start, count, outputs, inputs, self.group_size)
            grid = ceil_div(inputs, ALIGNMENT), ceil_div(count, 128)
            kernels.get("unpack", self.dtype, self.bits)(grid, 128, args)
        return weight


def quantize(
    weight: Array,
    bits: int = 4,
    group_size: int = 64,
    *,
    importance: ArrayLike | None = None,
) -> Quantized:
    """Rounds `weight`, which is [inputs, outputs], to codes of 4 or 8 bits.

    Each output has a scale and an offset for every `group_size` inputs. `importance`
    has a number for each input, such as its mean square, and the scales and offsets
    are then fitted best to the inputs where it is large.
    """
    bits = checked_bits(bits)
    group_size = whole_number("group_size", group_size, 1, 2**30)
    matrix = checked_matrix("weight", weight, kernels.MAX_SIDE)
    inputs, outputs = matrix.shape
    dtype = np.dtype(matrix.dtype.name)
    if importance is not None:
        importance = _checked_importance(importance, inputs)

    words = ceil_div(inputs, ALIGNMENT) * bits
    packed = np.zeros((outputs, words), np.uint32)
    ranges = np.zeros((ceil_div(inputs, group_size), outputs, 2), dtype)
    host = matrix if isinstance(matrix, np.ndarray) else asnumpy(weight)
    outputs_at_once = ceil_div(_WEIGHTS_AT_ONCE, max(inputs, 1))
    for start in range(0, outputs if inputs else 0, outputs_at_once):
        part = slice(start, start + outputs_at_once)
        rows = np.array(host[:, part].T, np.float32, order="C")
        if not np.isfinite(rows).all():
            col, row = np.argwhere(~np.isfinite(rows))[0]
            raise ValueError(
                f"weight[{row}, {start + col}] is {rows[col, row]}, and only finite"
                " numbers can be quantised"
            )
        codes, scale, offset = _quantize_rows(rows, dtype, bits, group_size, importance)
        codes = np.pad(codes, ((0, 0), (0, -inputs % ALIGNMENT)))
        packed[part] = reference.pack(codes, bits)
        ranges[:, part] = np.concatenate([scale, offset], axis=-1).swapaxes(0, 1)

    with Call(weight=weight) as call:
        like = call.result(call.empty(0, dtype))
        arrays = call.copy(packed), call.copy(ranges)
        call.backend.synchronize()
    largest_scale = float(abs(ranges[..., 0].astype(np.float32)).max(initial=0))
    return Quantized((inputs, outputs), bits, group_size, *arrays, like, largest_scale)


def checked_bits(bits: object) -> int:
    if isinstance(bits, Integral) and bits not in (4, 8):
        raise ValueError(f"bits must be 4 or 8, not {bits}")
    return whole_number("bits", bits, 4)


def _quantize_rows(
    rows: np.ndarray,
    dtype: np.dtype,
    bits: int,
    group_size: int,
    importance: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes, the scales and the offsets of `rows`, which is [outputs, inputs].

    The scales and offsets are rounded to `dtype` first, so that the codes suit them.
    """
    outputs, inputs = rows.shape
    size = min(group_size, inputs)
    padding = (0, -inputs % size)
    # A short last group repeats its last weight, which leaves its range as it is.
    groups = np.pad(rows, ((0, 0), padding), "edge").reshape(outputs, -1, size)
    if importance is None:
        exact_scale, offset = reference.full_range(groups, bits)
    else:
        shares = np.pad(importance, padding).reshape(-1, size)
        exact_scale, offset = reference.fitted_range(groups, shares, bits)
    largest = float(ml_dtypes.finfo(dtype).max)
    offset = offset.clip(-largest, largest).astype(dtype).astype(float)
    # Rounded up, so that the highest code still reaches the largest weight.
    scale = exact_scale.astype(dtype)
    above = np.nextafter(scale, np.array(np.inf, dtype))
    scale = np.where(scale < exact_scale, above, scale).astype(float)
    codes = reference.encode(groups, scale, offset, bits)
    # Near the largest float, a code that would overflow gives way to the one below.
    if (reference.decode(np.array(2**bits - 1), scale, offset) > largest).any():
        codes -= reference.decode(codes, scale, offset) > largest
    return codes.reshape(outputs, -1)[:, :inputs], scale, offset


def _checked_importance(importance: ArrayLike, inputs: int) -> np.ndarray:
    if not library_of(importance):
        importance = array_of("importance", importance)
    array = asnumpy(importance)
    if array.shape != (inputs,):
        raise ValueError(
            f"importance must have a number for each of the {inputs} inputs, not the"
            f" shape {array.shape}"
        )
    array = array.astype(float)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError("importance must hold finite numbers, none negative")
    # Every input counts a little, or a group could have no line to fit.
    return np.maximum(array / (array.max(initial=0) or 1), 1e-9)
