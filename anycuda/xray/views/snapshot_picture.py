"""A picture of a block's shared memory at one barrier."""

import numpy as np

from ...cpu.memory import UNWRITTEN
from ...drawing import BLUE, GREY, ORANGE, RED, Picture, counted
from ...drawing.charts import WIDTH, legend
from ...launch import ceil_div
from ..records import Snapshot

_LEFT = 8
_ROOM = WIDTH - 2 * _LEFT
_MOST_CELLS = 2048  # Of all arrays together. More would be slow to step through.
_WIDE_CELL = 40  # One this wide has room for its number.


def snapshot_picture(now: Snapshot, before: Snapshot | None, place: str) -> Picture:
    """Draws a cell for each element, in orange if it differs from `before`."""
    heading = f"Shared memory of {place}, on line {now.line}"
    picture = Picture(WIDTH, 0)
    picture.text(_LEFT, 18, heading, bold=True)
    colours = {
        "changed since the barrier before": ORANGE,
        "unchanged": BLUE,
        "NaN": RED,
    }
    legend(picture, _LEFT, 40, colours, opacity=0.5)
    picture.text(WIDTH - _LEFT, 40, "A blank cell is unwritten.", "end", size=12)
    top = 50
    changes = []
    for name, values in now.arrays.items():
        is_written = _is_written(values)
        has_changed = is_written
        if before:
            has_changed = (_bytes_of(values) != _bytes_of(before.arrays[name])).any(-1)
        changed = counted(int(has_changed.sum()), "element")
        changes.append(f"{changed} of {name}")
        title = name + "".join(f"[{size}]" for size in values.shape)
        most = _MOST_CELLS // len(now.arrays)
        rows = _rows_of(values.shape, most)
        note = f"{values.dtype}, {changed} changed"
        if rows.size < values.size:
            note += f"; the first {rows.size:,} are drawn"
        picture.text(_LEFT, top + 16, f"{title}: {note}", size=12)
        top = _draw_cells(
            picture, top + 24, name, values, rows, is_written, has_changed
        )
    picture.height = top + 6
    picture.summary = f"{heading}. Changed: {', '.join(changes)}."
    return picture


def _bytes_of(values: np.ndarray) -> np.ndarray:
    """A row of bytes for each element, since a NaN does not equal itself."""
    return values.reshape(-1, 1).view(np.uint8)


def _is_written(values: np.ndarray) -> np.ndarray:
    count = ceil_div(values.nbytes, 2)
    blank = np.full(count, UNWRITTEN, np.uint16).view(np.uint8)[: values.nbytes]
    return (_bytes_of(values) != blank.reshape(-1, values.itemsize)).any(-1)


def _rows_of(shape: tuple[int, ...], most: int) -> np.ndarray:
    """The flat index of each cell that is drawn, or -1 past the end of the last row."""
    size = int(np.prod(shape))
    if len(shape) > 1 and 8 <= shape[-1] <= 136:
        width = shape[-1]
    else:
        width = 16 if size <= 256 else 64
    count = min(ceil_div(size, width), max(most // width, 1))
    rows = np.arange(count * width).reshape(count, width)
    return np.where(rows < size, rows, -1)


def _draw_cells(
    picture: Picture,
    top: int,
    name: str,
    values: np.ndarray,
    rows: np.ndarray,
    is_written: np.ndarray,
    has_changed: np.ndarray,
) -> int:
    """Draws one array, darker for larger values, and returns the y where it ends."""
    with np.errstate(invalid="ignore"):
        numbers = values.reshape(-1).astype(np.float64)
    sizes = np.abs(numbers)
    largest = sizes[is_written & np.isfinite(numbers)].max(initial=0) or 1
    width = min(_ROOM // rows.shape[1], 56)
    shows_numbers = width >= _WIDE_CELL and len(rows) <= 16
    height = 18 if shows_numbers else min(width, 10)
    for (row, column), at in np.ndenumerate(rows):
        if at < 0:
            continue
        x = _LEFT + width * column
        y = top + height * row
        index = "".join(f"[{each}]" for each in np.unravel_index(at, values.shape))
        if not is_written[at]:
            picture.box(x, y, width - 1, height - 1, GREY, opacity=0.08)
            continue
        number = numbers[at]
        colour = ORANGE if has_changed[at] else BLUE
        shade = round(0.2 + 0.5 * min(sizes[at] / largest, 1), 1)
        if np.isnan(number):
            colour, shade = RED, 0.9
        tip = f"{name}{index} = {number:.6g}"
        picture.box(x, y, width - 1, height - 1, colour, opacity=shade, tip=tip)
        if shows_numbers:
            text = f"{number:.0f}" if 100 <= abs(number) < 1e6 else f"{number:.3g}"
            picture.text(x + width / 2, y + 13, text, "middle", size=10)
    return top + height * len(rows)
