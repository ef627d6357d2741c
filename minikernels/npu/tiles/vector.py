"""The vector unit's instructions.

Each works on whole tiles, and the first argument gets the result.

A source has the result's valid shape, or is a number, or is a tile of one row or one
column, which is broadcast.
"""

import math
import struct
from pathlib import Path

import numpy as np

from ... import ops
from ...ops.rules import is_number
from ...runtime import Array, Call, KernelFolder, ceil_div
from .. import products
from . import core
from .buffer import (
    DT_BF16,
    DT_FP16,
    DT_FP32,
    DT_INT32,
    DT_UINT8,
    DT_UINT32,
    TYPES,
    Shape,
    Tile,
    TileError,
    TileGroup,
    is_whole,
)
from .pipes import PipeType

KERNELS = KernelFolder(Path(__file__).parent)

Source = Tile | float
_FLOATS = DT_FP16, DT_BF16, DT_FP32
# In the order of `enum Operation` in vector_unit.cu.
_OPERATIONS = (
    "cast", "add", "sub", "mul", "div", "maximum", "abs", "exp2", "log1p", "eq", "ne",
    "gt", "ge", "select", "amax",
)  # fmt: skip
_NUMBER = len(TYPES)  # In vector_unit.cu, the type of an operand that is no tile.
_THREADS = 128


def argmax(out: Tile, src: Tile, tmp: Tile, *, dim: int = 0) -> None:
    """The index of the largest value in each row (`dim=0`) or each column (`dim=1`).

    `dim` is the reverse of NumPy's `axis`.
    """
    unit = core.current()
    if reason := products.unsupported_reason(unit.product, "argmax"):
        raise TileError(reason)
    unit.check_tiles("argmax", out=out, src=src, tmp=tmp)
    _check_type("argmax", src, DT_FP16, DT_FP32)
    _check_type("argmax", out, DT_INT32, DT_UINT32)
    valid = src.valid_shape
    reduced = _reduced_shape("argmax", out, src, dim)

    def action(call: Call, buffer: Array) -> None:
        indices = ops.argmax(src.view_in(buffer, valid, src.dtype), 1 - dim)
        call.assign(out.view_in(buffer, reduced, DT_INT32), indices.reshape(reduced))

    unit.issue("argmax", PipeType.V, [src], [out], action, scratch=[tmp])


def amax(out: Tile, src: Tile, *, dim: int = 0) -> None:
    """The largest value itself, with `dim` as in `argmax`.

    NaN is larger than everything.
    """
    core.current().check_tiles("amax", out=out, src=src)
    _check_type("amax", src, out.dtype)
    _reduced_shape("amax", out, src, dim)
    rows, cols = src.valid_shape
    _issue("amax", out, [src], window=(1, cols) if dim == 0 else (rows, 1))


def cast(out: Tile, src: Tile) -> None:
    """Converts to the nearest value of the type of `out`. An integer saturates."""
    core.current().check_tiles("cast", out=out, src=src)
    _elementwise("cast", out, [src])


def fill(out: Tile, value: float) -> None:
    _arithmetic("fill", out, value)


def add(out: Tile, a: Source, b: Source) -> None:
    _arithmetic("add", out, a, b)


def sub(out: Tile, a: Source, b: Source) -> None:
    _arithmetic("sub", out, a, b)


def mul(out: Tile, a: Source, b: Source) -> None:
    _arithmetic("mul", out, a, b)


def div(out: Tile, a: Source, b: Source) -> None:
    _arithmetic("div", out, a, b, types=_FLOATS)


def maximum(out: Tile, a: Source, b: Source) -> None:
    _arithmetic("maximum", out, a, b)


def abs(out: Tile, src: Tile) -> None:
    _arithmetic("abs", out, src)


def exp2(out: Tile, src: Tile) -> None:
    _arithmetic("exp2", out, src, types=_FLOATS)


def log1p(out: Tile, src: Tile) -> None:
    """The natural logarithm of 1 + src."""
    _arithmetic("log1p", out, src, types=_FLOATS)


def eq(out: Tile, a: Tile, b: Source) -> None:
    """Fills a DT_UINT8 tile with 1 where a == b and 0 elsewhere."""
    _compare("eq", out, a, b)


def ne(out: Tile, a: Tile, b: Source) -> None:
    _compare("ne", out, a, b)


def gt(out: Tile, a: Tile, b: Source) -> None:
    _compare("gt", out, a, b)


def ge(out: Tile, a: Tile, b: Source) -> None:
    _compare("ge", out, a, b)


def select(out: Tile, mask: Tile, a: Source, b: Source) -> None:
    """`a` where the mask is not zero, and `b` where it is.

    This is the vector unit's `if`.
    """
    core.current().check_tiles("select", out=out, mask=mask)
    _check_type("select", mask, DT_UINT8)
    sources = [
        mask,
        _checked_source("select", a, out.dtype),
        _checked_source("select", b, out.dtype),
    ]
    _elementwise("select", out, sources)


def _arithmetic(
    name: str, out: Tile, *given: Source, types: tuple[np.dtype, ...] = TYPES
) -> None:
    core.current().check_tiles(name, out=out)
    _check_type(name, out, *types)
    sources = [_checked_source(name, source, out.dtype) for source in given]
    _elementwise(name, out, sources)


def _compare(name: str, out: Tile, a: Tile, b: Source) -> None:
    core.current().check_tiles(name, out=out, a=a)
    _check_type(name, out, DT_UINT8)
    sources = [a, _checked_source(name, b, a.dtype)]
    _elementwise(name, out, sources)


def _checked_source(name: str, source: Source, dtype: np.dtype) -> Source:
    """A tile that has this type, or a number converted to it."""
    if isinstance(source, Tile | TileGroup):
        core.current().check_tiles(name, source=source)
        _check_type(name, source, dtype)
        return source
    if not is_number(source):
        raise TileError(
            f"{name}: source must be a tile in the unified buffer or a number,"
            f" not {source!r:.60}"
        )
    if dtype not in _FLOATS:
        limits = np.iinfo(dtype)
        if not limits.min <= source <= limits.max or source != int(source):
            raise TileError(f"{name}: {source!r} is not a value of {dtype}")
    with np.errstate(over="ignore"):
        return float(dtype.type(float(source)))


def _check_type(name: str, tile: Tile, *allowed: np.dtype) -> None:
    if tile.dtype not in allowed:
        names = " or ".join(each.name for each in allowed)
        raise TileError(f"{name}: {tile.name} must be {names}, not {tile.dtype}")


def _elementwise(name: str, out: Tile, sources: list[Source]) -> None:
    """Issues an instruction whose sources all broadcast to the shape of `out`."""
    for tile in sources:
        if isinstance(tile, Tile) and not _broadcasts(tile, out.valid_shape):
            raise TileError(
                f"{name}: the valid shape of {tile.name} is {list(tile.valid_shape)},"
                f" and that of {out.name} is {list(out.valid_shape)}"
            )
    _issue(name, out, sources)


def _broadcasts(tile: Tile, shape: Shape) -> bool:
    """Whether the tile fits `shape`. Only an axis declared with size 1 repeats."""
    axes = zip(shape, tile.valid_shape, tile.shape, strict=True)
    return all(valid == wanted or valid == room == 1 for wanted, valid, room in axes)


def _reduced_shape(name: str, out: Tile, src: Tile, dim: int) -> Shape:
    if not is_whole(dim) or dim not in (0, 1):
        raise TileError(
            f"{name}: dim must be 0, for each row, or 1, for each column, not {dim!r}"
        )
    rows, cols = src.valid_shape
    if not rows or not cols:
        raise TileError(
            f"{name}: the valid shape of {src.name} is empty, {[rows, cols]}"
        )
    shape = (rows, 1) if dim == 0 else (1, cols)
    if out.valid_shape != shape:
        line = "row" if dim == 0 else "column"
        raise TileError(
            f"{name}: dim={dim} reduces each {line} of {src.name}, so the valid shape"
            f" of {out.name} must be {list(shape)}, not {list(out.valid_shape)}"
        )
    return shape


def _issue(name: str, out: Tile, sources: list[Source], window: Shape = (1, 1)) -> None:
    operation = _OPERATIONS.index("cast" if name == "fill" else name)
    valid = out.valid_shape

    def action(call: Call, buffer: Array) -> None:
        unused = [0.0] * (3 - len(sources))  # The kernel always takes three sources.
        operands = [_operand(each) for each in (out, *sources, *unused)]
        blocks = min(ceil_div(math.prod(valid), _THREADS), call.device.multiprocessors)
        args = buffer, operation, *operands, *valid, *window
        KERNELS.get("vector_unit")(max(blocks, 1), _THREADS, args)

    tiles = [source for source in sources if isinstance(source, Tile)]
    core.current().issue(name, PipeType.V, tiles, [out], action)


def _operand(source: Source) -> bytes:
    """vector_unit.cu's `struct Operand`."""
    if not isinstance(source, Tile):
        return struct.pack("4id", _NUMBER, 0, 0, 0, source)
    rows, cols = source.shape
    row_stride = cols * source.dtype.itemsize if rows > 1 else 0
    col_stride = source.dtype.itemsize if cols > 1 else 0
    kind = TYPES.index(source.dtype)
    return struct.pack("4id", kind, source.address, row_stride, col_stride, 0)
