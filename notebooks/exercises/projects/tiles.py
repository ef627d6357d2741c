"""An NPU tile program: a skip connection and a ReLU, for a matrix of any size."""

import numpy as np

from minikernels.workbook.exercises import (
    Case,
    Draw,
    Floats,
    Inputs,
    Size,
    TileProject,
    tile_case,
)

_SOLUTION = """
ROWS = 64
COLS = 128
BYTES = ROWS * COLS * 4  # In a tile of float32.


@pl.jit(auto_mutex=True)
def my_tiles(x, skip, out):
    narrow = pl.TileType([ROWS, COLS], pl.DT_FP16)
    wide = pl.TileType([ROWS, COLS], pl.DT_FP32)
    # Two of each tile that is loaded or stored, so that the three pipes work at once.
    xs = pl.make_tile_group(type=narrow, addrs=0, mutex_ids=[0, 1])
    skips = pl.make_tile_group(type=narrow, addrs=BYTES, mutex_ids=[2, 3])
    totals = pl.make_tile_group(type=wide, addrs=2 * BYTES, mutex_ids=[4, 5])
    scratch = pl.make_tile_group(type=wide, addrs=4 * BYTES, mutex_ids=[6]).current()
    height, width = x.shape
    with pl.section_vector():
        for row in range(0, height, ROWS):
            for col in range(0, width, COLS):
                x_tile, skip_tile, total = xs.next(), skips.next(), totals.next()
                valid = [min(ROWS, height - row), min(COLS, width - col)]
                for tile in x_tile, skip_tile, total, scratch:
                    pl.set_validshape(tile, valid)
                pl.load(x_tile, x, [row, col])
                pl.load(skip_tile, skip, [row, col])
                pl.cast(total, x_tile)
                pl.cast(scratch, skip_tile)
                pl.add(total, total, scratch)
                pl.maximum(total, total, 0)
                pl.store(out, total, [row, col])
"""


def _case(draw: Draw, rows: int, cols: int) -> Case:
    x = draw.floats("x", rows, cols).astype(np.float16)
    skip = draw.floats("skip", rows, cols).astype(np.float16)
    return tile_case(np.maximum(x.astype(np.float32) + skip, 0), x=x, skip=skip)


_HALVES = Floats(60_000, also=(-np.inf, np.inf))


TILES = TileProject(
    name="my_tiles",
    chapter="11_npu_tiles",
    solution=_SOLUTION,
    hints=[
        "Walk over rows and columns. At an edge, every tile needs `pl.set_validshape`.",
        "`pl.cast(wide, narrow)` needs a float32 tile for each input, before the add.",
        "Groups must not overlap: each starts where the last one's bytes end.",
    ],
    traffic_hints=["Every load and store has a fixed cost, so make the tiles larger."],
    speed_hints=[
        "Is any pipe busy nearly all the time? If not, they are taking turns.",
        "Give each group that is loaded or stored two mutex ids, and use `.next()`.",
    ],
    inputs=Inputs(
        _case,
        together=[{"rows": 257, "cols": 300}],
        rows=Size(5000),
        cols=Size(40_000),
        x=_HALVES,
        skip=_HALVES,
    ),
    budget_sizes={"rows": 512, "cols": 512},
    most_transfers=384,
)
