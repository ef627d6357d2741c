"""The unified buffer: a core's own memory, which the programmer lays out by hand.

A tile is a view of its bytes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from ...ops.rules import dtypes
from ...runtime import Array, ceil_div

BUFFER_BYTES = 248 * 1024
ALIGNMENT = 32
MUTEXES = 32

TYPES = dtypes("float32 float16 bfloat16 int8 uint8 int16 int32 uint32")
DT_FP32, DT_FP16, DT_BF16, DT_INT8, DT_UINT8, DT_INT16, DT_INT32, DT_UINT32 = TYPES

Shape = tuple[int, int]


class TileError(ValueError):
    """A tile program broke a rule of the core."""


class MemorySpace(Enum):
    Vec = "the unified buffer"
    Mat = "the matrix unit's buffer"


def aligned(nbytes: int) -> int:
    return ceil_div(nbytes, ALIGNMENT) * ALIGNMENT


def is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _as_python(value: object) -> object:
    """NumPy's arrays and integers as Python's lists and ints, which never overflow."""
    return value.tolist() if isinstance(value, np.ndarray | np.integer) else value


def checked_pair(name: str, value: object, lowest: int = 0) -> Shape:
    value = _as_python(value)
    if not (
        isinstance(value, Sequence)
        and len(value) == 2
        and all(is_whole(n) and n >= lowest for n in value)
    ):
        raise TileError(
            f"{name} must be two whole numbers, [rows, columns], of {lowest} or more,"
            f" not {value!r}"
        )
    return int(value[0]), int(value[1])


def checked_dtype(dtype: object) -> np.dtype:
    if not isinstance(dtype, np.dtype | type | str) or dtype not in TYPES:
        names = ", ".join(each.name for each in TYPES)
        raise TileError(f"dtype must be one of {names}, not {dtype!r}")
    return np.dtype(dtype)


class TileType:
    """The shape and element type of a tile.

    `shape` is the room that it takes, and `valid_shape` is the top left corner that
    instructions work on.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: np.dtype,
        target_memory: MemorySpace = MemorySpace.Vec,
        valid_shape: Sequence[int] | None = None,
    ) -> None:
        self.shape = checked_pair("shape", shape, 1)
        self.dtype = checked_dtype(dtype)
        self.target_memory = target_memory
        self.valid_shape = self.shape
        if valid_shape is not None:
            self.valid_shape = _checked_valid_shape(valid_shape, self.shape, "the tile")
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize


@dataclass(eq=False)
class Tile:
    """A small matrix at a fixed address in the unified buffer."""

    name: str
    shape: Shape
    dtype: np.dtype
    valid_shape: Shape
    address: int
    nbytes: int
    mutex: int
    # The corners that instructions have filled.
    written: set[Shape] = field(default_factory=set, repr=False)

    @property
    def end(self) -> int:
        """The address after its last byte."""
        return self.address + self.nbytes

    @property
    def valid_bytes(self) -> int:
        return math.prod(self.valid_shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.name} ({self.address:#06x} to {self.end:#06x})"

    def __bool__(self) -> bool:
        raise TileError(
            f"a program cannot branch on {self.name}, which holds no data until later:"
            " use pl.select"
        )

    def view_in(self, buffer: Array, valid: Shape, dtype: np.dtype) -> Array:
        """The tile's top left corner, as an array over the buffer's bytes.

        `dtype` must be as wide as the tile's own type.
        """
        elements = buffer[self.address : self.end].view(dtype)
        return elements.reshape(self.shape)[: valid[0], : valid[1]]


def set_validshape(tile: Tile, shape: Sequence[int]) -> None:
    """Limits later instructions to this many of the tile's rows and columns.

    The tiles at the edge of a matrix need this, since they are only partly filled.
    """
    if not isinstance(tile, Tile):
        raise TileError(f"set_validshape: tile must be a tile, not {tile!r}")
    tile.valid_shape = _checked_valid_shape(shape, tile.shape, tile.name)


def _checked_valid_shape(valid: object, shape: Shape, name: str) -> Shape:
    rows, cols = checked_pair("a valid shape", valid)
    if rows > shape[0] or cols > shape[1]:
        raise TileError(
            f"a valid shape of {[rows, cols]} does not fit in {name},"
            f" which is {list(shape)}"
        )
    return rows, cols


class TileGroup:
    """A ring buffer of tiles of one type, with a mutex each."""

    def __init__(
        self,
        name: str,
        type: TileType,
        addrs: int | Sequence[int],
        mutex_ids: Sequence[int],
    ) -> None:
        if not isinstance(type, TileType):
            raise TileError(f"{name}: type must be a TileType, not {type!r}")
        if type.target_memory is not MemorySpace.Vec:
            raise TileError(
                f"{name}: the vector unit's tiles must be in the unified buffer,"
                " MemorySpace.Vec"
            )
        mutexes = _checked_mutexes(name, mutex_ids)
        addresses = _checked_addresses(name, addrs, len(mutexes), type.nbytes)
        self.name = name
        self.tiles = [
            Tile(
                name=name if len(mutexes) == 1 else f"{name}[{slot}]",
                shape=type.shape,
                dtype=type.dtype,
                valid_shape=type.valid_shape,
                address=addresses[slot],
                nbytes=type.nbytes,
                mutex=mutex,
            )
            for slot, mutex in enumerate(mutexes)
        ]
        self._cursor = 0

    def __repr__(self) -> str:
        return f"<tile group {self.name}>"

    def current(self) -> Tile:
        return self.tiles[self._cursor]

    def next(self) -> Tile:
        """Moves to the next tile, or from the last to the first, and returns it."""
        self._cursor = (self._cursor + 1) % len(self.tiles)
        return self.current()


def _checked_mutexes(name: str, mutex_ids: object) -> list[int]:
    mutex_ids = _as_python(mutex_ids)
    ids = mutex_ids if isinstance(mutex_ids, Sequence) else ()
    if not ids or not all(is_whole(mutex) and 0 <= mutex < MUTEXES for mutex in ids):
        raise TileError(
            f"{name}: mutex_ids must list an id from 0 to {MUTEXES - 1} for each tile:"
            f" {mutex_ids!r}"
        )
    return [int(mutex) for mutex in ids]


def _checked_addresses(name: str, addrs: object, count: int, nbytes: int) -> list[int]:
    addrs = _as_python(addrs)
    if isinstance(addrs, int):
        return [addrs + slot * aligned(nbytes) for slot in range(count)]
    listed = addrs if isinstance(addrs, Sequence) else ()
    if len(listed) == count and all(is_whole(address) for address in listed):
        return [int(address) for address in listed]
    raise TileError(
        f"{name}: addrs must be one address, or one for each mutex id, not {addrs!r}"
    )


def check_place(tile: Tile, others: Sequence[Tile]) -> None:
    if tile.address % ALIGNMENT:
        raise TileError(
            f"{tile} is misaligned: its address must be a multiple of {ALIGNMENT}"
        )
    if tile.address < 0 or tile.end > BUFFER_BYTES:
        raise TileError(
            f"{tile} overflows the unified buffer,"
            f" whose 248 KiB end at {BUFFER_BYTES:#x}"
        )
    for other in others:
        if tile.address < other.end and other.address < tile.end:
            raise TileError(f"{tile} overlaps {other}")
