"""Tensors in global memory, and the instructions that load and store their tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime import Array, Call, check_writable
from . import core
from .buffer import Tile, TileError, checked_dtype, checked_pair
from .pipes import PipeType, Region

DYNAMIC = -1  # In a tensor's declared shape: any size.


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, int]
    dtype: np.dtype

    def check(self, name: str, array: np.ndarray) -> None:
        if array.dtype != self.dtype:
            raise TileError(
                f"{name} is declared as {self.dtype}, and holds {array.dtype}"
            )
        for declared, size in zip(self.shape, array.shape, strict=True):
            if declared not in (DYNAMIC, size):
                raise TileError(
                    f"{name} is declared as {list(self.shape)},"
                    f" and its shape is {list(array.shape)}"
                )


class Tensor:
    """A matrix in global memory.

    A program sees its shape and type, and reaches its values only through tiles.

    As an annotation, `Tensor[[rows, cols], dtype]` holds an argument to that shape and
    type.
    """

    def __class_getitem__(cls, declared: object) -> TensorType:
        if not isinstance(declared, tuple) or len(declared) != 2:
            raise TileError(
                "a tensor is declared as pl.Tensor[[rows, cols], dtype],"
                f" not with {declared!r}"
            )
        shape, dtype = declared
        return TensorType(
            checked_pair("a tensor's shape", shape, DYNAMIC), checked_dtype(dtype)
        )

    def __init__(self, name: str, array: object, declared: TensorType | None) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(
                f"{name} must be a NumPy array, not a {type(array).__name__}"
            )
        if array.ndim != 2:
            raise TileError(
                f"{name} must have two axes, and its shape is {list(array.shape)}"
            )
        if declared:
            declared.check(name, array)
        self.name = name
        self.shape = array.shape
        self.dtype = array.dtype
        self._array = array

    def __repr__(self) -> str:
        return f"<tensor {self.name}>"


def load(tile: Tile, tensor: Tensor, offsets: Sequence[int]) -> None:
    """Fills the tile's valid shape from the tensor, at [row, column] `offsets`."""
    region = _region("load", tile, tensor, offsets)
    valid = tile.valid_shape  # It may have changed by the time that the action runs.

    def action(call: Call, buffer: Array) -> None:
        bits = _bits(region.array)
        call.assign(tile.view_in(buffer, valid, bits.dtype), bits)

    core.current().issue("load", PipeType.MTE2, [region], [tile], action)


def store(tensor: Tensor, tile: Tile, offsets: Sequence[int]) -> None:
    """Writes the tile's valid shape to the tensor, at [row, column] `offsets`."""
    region = _region("store", tile, tensor, offsets)
    valid = tile.valid_shape
    try:
        check_writable(tensor.name, region.whole)
    except ValueError as error:
        raise TileError(f"store: {error}") from None

    def action(call: Call, buffer: Array) -> None:
        bits = _bits(region.array)
        call.assign(bits, tile.view_in(buffer, valid, bits.dtype))

    core.current().issue("store", PipeType.MTE3, [tile], [region], action)


def _region(name: str, tile: Tile, tensor: Tensor, offsets: Sequence[int]) -> Region:
    core.current().check_tiles(name, tile=tile)
    if not isinstance(tensor, Tensor):
        kind = type(tensor).__name__
        raise TileError(
            f"{name}: tensor must be a NumPy array that is one of the program's"
            f" arguments, not a {kind}"
        )
    if tile.dtype != tensor.dtype:
        raise TileError(
            f"{name} does not convert: {tile.name} is {tile.dtype},"
            f" and {tensor.name} is {tensor.dtype}"
        )
    row, col = checked_pair(f"{name}: offsets", offsets)
    rows, cols = tile.valid_shape
    if row + rows > tensor.shape[0] or col + cols > tensor.shape[1]:
        raise TileError(
            f"{name}: {[rows, cols]} of {tile.name} at {[row, col]} runs off"
            f" {tensor.name}, which is {list(tensor.shape)}."
            " At a ragged edge, shrink the tile with set_validshape"
        )
    part = tensor._array[row : row + rows, col : col + cols]
    return Region(tensor.name, part, whole=tensor._array)


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"u{array.itemsize}")
