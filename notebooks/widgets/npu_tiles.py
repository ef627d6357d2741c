"""The pictures of chapter 11."""

from functools import cache

import numpy as np

from minikernels.drawing import BLUE, GREEN, GREY, ORANGE, RED, Picture
from minikernels.drawing.charts import WIDTH
from minikernels.npu import programs
from minikernels.npu import tiles as pl
from minikernels.npu.tiles import pictures
from minikernels.npu.tiles.program import Trace
from minikernels.workbook.widgets import Choice, Slider, widget

_MATRIX = 512, 128
_TILE_ROWS = 8, 16, 32, 64, 128


@widget()
def npu_core() -> Picture:
    """A GPU's block beside an NPU's vector core."""
    summary = (
        "On a GPU, many warps each load, compute and store, and the hardware switches"
        " between them. On an NPU, a load pipe fills the unified buffer, a vector pipe"
        " works on it, and a store pipe empties it, all from one program."
    )
    picture = Picture(WIDTH, 290, summary)

    def part(
        left: float, top: float, width: float, height: float, colour: str, *lines: str
    ) -> None:
        picture.box(left, top, width, height, colour, stroke=colour, opacity=0.2)
        for number, line in enumerate(lines):
            y = top + height / 2 + 13 + 17 * number - 8.5 * len(lines)
            picture.text(left + width / 2, y, line, "middle", size=12, bold=number == 0)

    for left, title in (
        (10, "A GPU block: many threads at once"),
        (410, "An NPU core: one program, three pipes"),
    ):
        picture.text(left + 180, 18, title, "middle", bold=True)
        part(left, 246, 360, 34, GREY, "global memory")
    part(10, 32, 360, 44, GREEN, "shared memory", "optional")
    for warp, doing in enumerate(["waiting", "computing", "waiting", "waiting"]):
        left = 10 + 92 * warp
        colour = BLUE if doing == "computing" else GREY
        part(left, 106, 84, 62, colour, f"warp {warp}", "32 threads", doing)
        for low, high in ((104, 78), (244, 170)):
            picture.arrow(left + 34, low, left + 34, high)
            picture.arrow(left + 50, high, left + 50, low)
    part(410, 32, 360, 44, BLUE, "vector pipe (V)", "works on whole tiles")
    detail = "248 KiB: everything passes through it"
    part(410, 106, 360, 44, GREEN, "unified buffer", detail)
    part(430, 178, 140, 40, ORANGE, "load pipe (MTE2)")
    part(610, 178, 140, 40, ORANGE, "store pipe (MTE3)")
    picture.arrow(570, 104, 570, 78)
    picture.arrow(610, 78, 610, 104)
    picture.arrow(500, 244, 500, 220)
    picture.arrow(500, 176, 500, 152)
    picture.arrow(680, 152, 680, 176)
    picture.arrow(680, 220, 680, 244)
    return picture


def hazard_timeline(trace: Trace) -> Picture:
    """A trace's timeline, with an arrow for each hazard."""
    picture = Picture(WIDTH, pictures.TIMELINE_HEIGHT + 22, repr(trace))
    top = 30
    scale = pictures.SPAN / trace.cycles
    pictures.draw_timeline(picture, top, trace.instructions, trace.cycles)

    def point(cycle: int, pipe: pl.PipeType) -> tuple[float, float]:
        return pictures.LEFT + cycle * scale, top + 14 + pictures.TIMELINE_ROW * pipe

    for hazard in trace.hazards:
        x, y = point(hazard.earlier.end, hazard.earlier.pipe)
        to_x, to_y = point(hazard.later.start, hazard.later.pipe)
        picture.arrow(x, y, to_x, to_y, "currentColor")
        picture.dot(x, y, RED)
    if trace.hazards:
        words = (
            "Each arrow is a hazard: the work at its tip does not wait for the work"
            " that ends at its dot."
        )
        picture.text(pictures.LEFT, 18, words, bold=True, colour=RED)
    return picture


@cache
def _traced(tile_rows: int, buffers: int) -> Trace:
    x, out = np.empty((2, *_MATRIX), np.float32)
    mask = np.empty(_MATRIX, np.uint8)
    tile = tile_rows, _MATRIX[1]
    return programs.masked_scale.trace(x, mask, 2.0, out, tile=tile, buffers=buffers)


@widget(tile_rows=Choice(_TILE_ROWS, 64, slider=True), buffers=Slider(1, 4, 1, 1))
def pipes(tile_rows: int, buffers: int) -> Picture:
    """The tiled MaskedScale on a 512 × 128 float32 matrix: pipes and buffer."""
    try:
        trace = _traced(tile_rows, buffers)
    except pl.TileError as error:
        picture = Picture(WIDTH, 310, f"It does not fit: {error}.")
        picture.text(pictures.LEFT, 18, "It does not fit.", bold=True, colour=RED)
        picture.text(pictures.LEFT, 40, f"{error}.")
        return picture
    picture = Picture(WIDTH, 310, repr(trace))
    title = repr(trace).removeprefix(f"{trace.name}: ")
    picture.text(pictures.LEFT, 18, title, bold=True)
    # All settings share the slowest one's time axis, so that a faster one is shorter.
    cycles = _traced(_TILE_ROWS[0], 1).cycles
    pictures.draw_timeline(picture, 32, trace.instructions, cycles)
    pictures.draw_map(picture, 186, trace.groups)
    return picture
