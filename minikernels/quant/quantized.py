"""A quantised matrix, and how one is made."""

from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from ..runtime import Array, Call, array_of, asnumpy, ceil_div, library_of, whole_number
from . import kernels, reference

ALIGNMENT = 32  # An output's codes are padded to a multiple of this many.
_WEIGHTS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Quantized:
    """A matrix of the `shape` [inputs, outputs], on the device. `quantize` makes one.

    `packed` is uint32 [outputs, words], with each output's codes in the order of its
    inputs. `ranges` is [groups, outputs, 2], with each group's scale and offset.
    Neither may change, since kernels load them early.
    """

    shape: tuple[int, int]
    bits: int
    group_size: int
    packed: Array = field(repr=False)
    ranges: Array = field(repr=False)
    _like: Array = field(default=None, repr=False)

    @property
    def dtype(self) -> np.dtype:
        return self.ranges.dtype

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes + self.ranges.nbytes

    def dequantize(self) -> Array:
        """What the codes mean, as the kind and type of array that was quantised."""
        with Call(like=self.packed if self._like is None else self._like) as call:
            return call.result(self.unpack(call, 0, self.shape[1]))

    def unpack(self, call: Call, start: int, count: int) -> Array:
        """`count` of the columns, as a device array."""
        inputs, outputs = self.shape
        weight = call.empty((inputs, count), self.dtype)
        if weight.size:
            arrays = call.input(self.packed), call.input(self.ranges), weight
            args = (*arrays, start, count, outputs, inputs, self.group_size)
            grid = ceil_div(inputs, ALIGNMENT), ceil_div(count, 128)
            kernels.get("unpack", self.dtype, self.bits)(grid, 128, args)
        return weight


def quantize(
    weight: Array, bits: int = 4, group_size: int = 64, *, importance: Any = None
) -> Quantized:
    """Rounds `weight`, which is [inputs, outputs], to codes of 4 or 8 bits.

    Each output has a scale and an offset for every `group_size` inputs. `importance`
    has a number for each input, such as its mean square, and makes them favour the
    inputs where it is large.
    """
    bits = checked_bits(bits)
    group_size = whole_number("group_size", group_size, 1, 2**30)
    matrix = kernels.checked_matrix("weight", weight)
    inputs, outputs = matrix.shape
    dtype = np.dtype(matrix.dtype.name)
    if importance is not None:
        importance = _checked_importance(importance, inputs)

    words = ceil_div(inputs, ALIGNMENT) * bits
    packed = np.zeros((outputs, words), np.uint32)
    ranges = np.zeros((ceil_div(inputs, group_size), outputs, 2), dtype)
    host = matrix if isinstance(matrix, np.ndarray) else asnumpy(weight)
    at_once = ceil_div(_WEIGHTS_AT_ONCE, max(inputs, 1))
    for start in range(0, outputs if inputs else 0, at_once):
        part = slice(start, start + at_once)
        rows = np.array(host[:, part].T, np.float32, order="C")
        if not np.isfinite(rows).all():
            col, row = np.argwhere(~np.isfinite(rows))[0]
            raise ValueError(
                f"weight[{row}, {start + col}] is {rows[col, row]}, and only finite"
                " numbers can be quantised"
            )
        codes, scale, offset = _rounded(rows, dtype, bits, group_size, importance)
        codes = np.pad(codes, ((0, 0), (0, -inputs % ALIGNMENT)))
        packed[part] = reference.pack(codes, bits)
        ranges[:, part] = np.concatenate([scale, offset], axis=-1).swapaxes(0, 1)

    with Call(weight=weight) as call:
        like = call.result(call.empty(0, dtype))
        arrays = call.copy(packed), call.copy(ranges)
        call.backend.synchronize()
    return Quantized((inputs, outputs), bits, group_size, *arrays, like)


def checked_bits(bits: Any) -> int:
    if whole_number("bits", bits, -(2**31)) not in (4, 8):
        raise ValueError(f"bits must be 4 or 8, not {bits}")
    return int(bits)


def _rounded(
    rows: np.ndarray,
    dtype: np.dtype,
    bits: int,
    group_size: int,
    importance: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`rows` is [outputs, inputs]. Its codes are for the range as `dtype` holds it."""
    outputs, inputs = rows.shape
    size = min(group_size, inputs)
    spare = (0, -inputs % size)
    # A short last group repeats its last weight, which leaves its range as it is.
    groups = np.pad(rows, ((0, 0), spare), "edge").reshape(outputs, -1, size)
    if importance is None:
        exact, offset = reference.full_range(groups, bits)
    else:
        shares = np.pad(importance, spare).reshape(-1, size)
        exact, offset = reference.fitted_range(groups, shares, bits)
    largest = float(ml_dtypes.finfo(dtype).max)
    offset = offset.clip(-largest, largest).astype(dtype).astype(float)
    # Rounded up, so that the highest code still reaches the largest weight.
    scale = exact.astype(dtype)
    above = np.nextafter(scale, np.array(np.inf, dtype))
    scale = np.where(scale < exact, above, scale).astype(float)
    codes = reference.encode(groups, scale, offset, bits)
    if (reference.decode(np.array(2**bits - 1), scale, offset) > largest).any():
        codes -= reference.decode(codes, scale, offset) > largest
    return codes.reshape(outputs, -1)[:, :inputs], scale, offset


def _checked_importance(importance: Any, inputs: int) -> np.ndarray:
    array = asnumpy(
        importance if library_of(importance) else array_of("importance", importance)
    )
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
