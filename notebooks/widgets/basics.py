"""Chapters 00 and 01: threads, sectors and banks."""

import numpy as np

from anycuda.xray.views.pictures import request_picture
from minikernels.drawing import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Picture, counted
from minikernels.drawing.charts import WIDTH
from minikernels.workbook import kernels
from minikernels.workbook.widgets import Slider, Toggle, widget
from minikernels.xray import Report

_BLOCK_COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
_STEP = 22  # From one box to the next, in pixels.


@widget(
    n=Slider(1, 32, 1, 10),
    block=Slider(1, 8, 1, 4),
    grid=Slider(1, 4, 1, 2),
    loop=Toggle(),
)
def threads(n: int, block: int, grid: int, loop: bool) -> Picture:
    """Which thread handles which element."""
    owner = np.full(n, -1, np.int32)
    kernels.get("sign")(grid, block, (owner, n, loop))
    missed = counted(int((owner < 0).sum()), "element")
    spare = counted(grid * block - len(np.unique(owner[owner >= 0])), "thread")
    launch = f"{counted(grid, 'block')} of {counted(block, 'thread')}"
    summary = f"{launch} on {counted(n, 'element')}: {missed} missed, {spare} spare."
    picture = Picture(WIDTH, 235, summary)
    picture.text(10, 16, summary, bold=True)

    def left_of(thread: int) -> int:
        return 10 + _STEP * thread + 18 * (thread // block)

    for thread in range(grid * block):
        x = left_of(thread)
        block_index, thread_index = divmod(thread, block)
        is_busy = thread in owner
        colour = _BLOCK_COLOURS[block_index] if is_busy else GREY
        opacity = 0.4 if is_busy else 0.1
        picture.box(x, 58, _STEP - 2, 24, colour, opacity=opacity, stroke=colour)
        picture.text(x + 10, 75, thread_index, "middle", size=12)
        if thread_index == 0:
            label = f"block {block_index}" if block > 1 else block_index
            picture.text(x, 51, label, size=12)

    for index, thread in enumerate(owner.tolist()):
        x = 10 + _STEP * index
        is_missed = thread < 0
        colour = RED if is_missed else _BLOCK_COLOURS[thread // block]
        fill = None if is_missed else colour
        picture.box(x, 160, _STEP - 2, 24, fill, opacity=0.4, stroke=colour)
        picture.text(x + 10, 177, index, "middle", size=12)
        if is_missed:
            picture.text(x + 10, 155, "×", "middle", colour=RED, size=16)
        else:
            picture.line([(left_of(thread) + 10, 82), (x + 10, 160)], colour, width=1.5)

    caption = (
        "Above: threads, each with its threadIdx.x."
        " Below: the array, each element with its index."
    )
    picture.text(10, 210, caption, size=12)
    return picture


@widget(stride=Slider(1, 8, 1, 1), offset=Slider(0, 7, 1, 0))
def sectors(stride: int, offset: int) -> Picture:
    """One warp reads x[offset + stride * lane] from global memory."""
    x = np.zeros(256, np.float32)
    y = np.zeros(32, np.float32)
    return _first_load(kernels.get("read_global").xray(1, 32, (x, y, stride, offset)))


@widget(stride=Slider(0, 33, 1, 1))
def banks(stride: int) -> Picture:
    """One warp reads tile[stride * lane] from shared memory."""
    y = np.zeros(32, np.float32)
    return _first_load(kernels.get("read_shared").xray(1, 32, (y, stride)))


def _first_load(report: Report) -> Picture:
    loads = [request for request in report.requests if request.action == "load"]
    return request_picture(loads[0], place=False)
