"""Chapters 06 to 08: which thread touches which part of a GEMM."""

from minikernels.drawing import BLUE, GREEN, GREY, ORANGE, RED, Picture, counted
from minikernels.drawing.charts import WIDTH, legend
from minikernels.workbook.widgets import Choice, Slider, widget

_SIDE = 16  # Of the matrices that are drawn whole.


class _Grid:
    """A matrix drawn as squares."""

    def __init__(
        self, picture: Picture, left: float, top: float, rows: int, cols: int, cell: int
    ) -> None:
        self.picture = picture
        self.left = left
        self.top = top
        self.cell = cell
        for row in range(rows + 1):
            picture.box(left, top + row * cell, cols * cell, 1, GREY, opacity=0.35)
        for col in range(cols + 1):
            picture.box(left + col * cell, top, 1, rows * cell, GREY, opacity=0.35)

    def fill(
        self, row: int, col: int, rows: int, cols: int, colour: str, opacity: float
    ) -> None:
        x = self.left + col * self.cell
        y = self.top + row * self.cell
        width = cols * self.cell + 1
        height = rows * self.cell + 1
        self.picture.box(x, y, width, height, colour, opacity=opacity)


def _three_matrices(picture: Picture) -> list[_Grid]:
    """A, B and C side by side."""
    cell = 13
    width = _SIDE * cell
    gap = (WIDTH - 40 - 3 * width) / 2
    titles = "A: m rows, k columns", "B: k rows, n columns", "C: m rows, n columns"
    grids = []
    for place, title in enumerate(titles):
        left = 20 + place * (width + gap)
        grids.append(_Grid(picture, left, 30, _SIDE, _SIDE, cell))
        picture.text(left + width / 2, 20, title, "middle")
    picture.text(grids[1].left - gap / 2, 38 + width / 2, "×", "middle", size=22)
    picture.text(grids[2].left - gap / 2, 38 + width / 2, "=", "middle", size=22)
    return grids


@widget(
    tile=Choice([1, 2, 4, 8], 4, slider=True),
    block=Slider(0, 3, 1, start=1),
    step=Slider(0, 15, 1, start=5),
)
def gemm_walk(tile: int, block: int, step: int) -> Picture:
    """One block's journey along k, in a GEMM of 16 × 16 matrices."""
    row, col = ((0, 0), (5, 10), (10, 5), (15, 15))[block]
    row -= row % tile
    col -= col % tile
    start = step - step % tile

    who = "block" if tile > 1 else "thread"
    unit = "round" if tile > 1 else "step"
    work = (
        f"In each {unit} it loads {2 * tile**2} elements and does"
        f" {counted(tile**3, 'multiply-add')} with them."
    )
    total = (
        f"The whole GEMM takes {2 * _SIDE**3 // tile:,} loads for its {_SIDE**3:,}"
        " multiply-adds."
    )
    key = f"Faint: all that this {who} will read. "
    if tile > 1:
        key += "Stronger: this round's tiles. "
    key += f"Solid: what it uses at step {step}."

    summary = f"A {who} computes {tile} × {tile} of C. {work} {total}"
    picture = Picture(WIDTH, 318, summary)
    a, b, c = _three_matrices(picture)
    a.fill(row, 0, tile, _SIDE, BLUE, 0.18)
    b.fill(0, col, _SIDE, tile, ORANGE, 0.18)
    a.fill(row, start, tile, tile, BLUE, 0.5)
    b.fill(start, col, tile, tile, ORANGE, 0.5)
    a.fill(row, step, tile, 1, BLUE, 1)
    b.fill(step, col, 1, tile, ORANGE, 1)
    c.fill(row, col, tile, tile, GREEN, 0.25 + 0.75 * (step + 1) / _SIDE)
    picture.text(20, 264, key, size=12)
    picture.text(20, 286, work)
    picture.text(20, 306, total, bold=True)
    return picture


@widget(
    rows=Choice([1, 2, 4, 8, 16], 4, slider=True),
    columns=Choice([1, 2, 4, 8, 16], 4, slider=True),
)
def gemm_thread_tile(rows: int, columns: int) -> Picture:
    """One step of one thread that keeps a tile of sums."""
    loads = rows + columns
    sums = rows * columns
    noun = "load" if loads == sums else "loads"
    ratio = f"{loads / sums:.3g} {noun} for each multiply-add"
    summary = f"A thread tile of {rows} × {columns} takes {loads} loads a step"
    picture = Picture(WIDTH, 300, f"{summary}: {ratio}.")
    cell = min(34, 224 // max(rows, columns))

    def draw(left: int, top: int, height: int, width: int, colour: str) -> None:
        grid = _Grid(picture, left, top, height, width, cell)
        grid.fill(0, 0, height, width, colour, 0.6)

    draw(92 - cell, 62, rows, 1, BLUE)
    draw(100, 54 - cell, 1, columns, ORANGE)
    draw(100, 62, rows, columns, GREEN)
    picture.text(86 - cell, 67 + cell / 2, "A", "end")
    picture.text(94, 59 - cell / 2, "B", "end")
    key = {
        f"{rows} of A's values, loaded from shared memory": BLUE,
        f"{columns} of B's values, loaded from shared memory": ORANGE,
        f"{counted(sums, 'sum')} in registers, with one multiply-add a sum": GREEN,
    }
    for place, (words, colour) in enumerate(key.items()):
        legend(picture, 400, 76 + 24 * place, {words: colour}, opacity=0.6)
    picture.text(400, 160, ratio, bold=True)
    return picture


def squares_of(rung: str, thread: int) -> list[tuple[int, int]]:
    """The corners of the four 4 × 4 squares that make up a thread tile of 8 × 8.

    The rung has its usual sizes: 256 threads, for 128 × 128 outputs.
    """
    if rung == "register_blocked":
        top, left = thread // 16 * 8, thread % 16 * 8
        row_gap, col_gap = 4, 4
    elif rung == "vectorized":
        top, left = thread // 16 * 8, thread % 16 * 4
        row_gap, col_gap = 4, 64
    else:
        warp, lane = divmod(thread, 32)
        top = warp // 2 * 32 + (lane // 16 * 2 + lane % 2) * 4
        left = warp % 2 * 64 + lane // 2 % 8 * 4
        row_gap, col_gap = 16, 32
    return [
        (row, col) for row in (top, top + row_gap) for col in (left, left + col_gap)
    ]


@widget(
    rung=Choice(["register_blocked", "vectorized", "warp_tiled"]),
    thread=Slider(0, 255, 1, start=34),
)
def gemm_layout(rung: str, thread: int) -> Picture:
    """The outputs of one thread, and of its warp, in a block's tile of C."""
    warp, lane = divmod(thread, 32)
    own = squares_of(rung, thread)
    squares = [each for i in range(32) for each in squares_of(rung, 32 * warp + i)]
    rows = 4 * len({row for row, _ in squares})
    cols = 4 * len({col for _, col in squares})
    who = f"Thread {thread} is lane {lane} of warp {warp}."
    shape = f"Its warp computes {rows} × {cols} outputs."
    reads = f"So at each step the warp reads {rows + cols} different values."
    picture = Picture(WIDTH, 336, f"{who} {shape} {reads}")

    grid = _Grid(picture, 60, 40, 32, 32, 9)
    for row, col in squares:
        grid.fill(row // 4, col // 4, 1, 1, BLUE, 0.3)
    for row, col in own:
        grid.fill(row // 4, col // 4, 1, 1, ORANGE, 1)
    for tick in range(0, 129, 32):
        picture.text(60 + tick // 4 * 9, 34, tick, "middle", size=11)
        picture.text(54, 44 + tick // 4 * 9, tick, "end", size=11)
    picture.text(204, 16, "column", "middle", size=12)
    picture.text(4, 188, "row", size=12)
    picture.text(390, 56, f"A block's tile of C in {rung}.")
    picture.text(390, 76, "Each small square is 4 × 4 outputs.")
    legend(picture, 390, 112, {"this thread's outputs": ORANGE})
    legend(picture, 390, 136, {"those of the rest of its warp": BLUE}, opacity=0.3)
    picture.text(390, 176, who)
    picture.text(390, 196, shape)
    picture.text(390, 216, reads, bold=True)
    return picture


@widget(lane=Slider(0, 31, 1, start=5))
def gemm_fragment(lane: int) -> Picture:
    """One lane's sums in a fragment of 16 × 16, on GPUs from the T4 to the H100."""
    row = lane // 4
    col = lane % 4 * 2
    summary = (
        f"Lane {lane} holds 8 sums, in rows {row} and {row + 8}. They need 32 elements"
        " of A and 64 of B, but the lane loads only 8 of each."
    )
    picture = Picture(WIDTH, 296, summary)
    a, b, c = _three_matrices(picture)
    for half in (0, 8):
        a.fill(row + half, 0, 1, 16, BLUE, 0.6)
        b.fill(0, col + half, 16, 2, ORANGE, 0.6)
        c.fill(row + half, col, 1, 2, GREEN, 0.85)
        c.fill(row + half, col + 8, 1, 2, GREEN, 0.85)
    picture.text(20, 264, summary)
    moral = "The tensor core passes the rest between the lanes."
    picture.text(20, 284, moral, bold=True)
    return picture


def banks_of(access: str, padding: int) -> tuple[int, list[list[int]]]:
    """The bytes in a row of the tile, and the banks that each lane or row touches."""
    if access == "transposing store":
        # vectorized.cu: a_tile[col][row], with four lanes to a row of A.
        ld = 128 + padding
        banks = [[(lane % 4 * 4 * ld + lane // 4) % 32] for lane in range(32)]
        return 4 * ld, banks
    # tensor_core.cu: eight rows of A's tile, and 16 bytes of each.
    row_bytes = 2 * (32 + padding)
    first_words = [row * row_bytes // 4 for row in range(8)]
    return row_bytes, [[(first + i) % 32 for i in range(4)] for first in first_words]


@widget(
    access=Choice(["transposing store", "fragment load"]),
    padding=Slider(0, 16, 1, start=0),
)
def gemm_padding(access: str, padding: int) -> Picture:
    """Where one request lands, as each row of a tile grows by `padding` elements."""
    row_bytes, lanes = banks_of(access, padding)
    queues = [
        [lane for lane, banks in enumerate(lanes) if bank in banks]
        for bank in range(32)
    ]
    wavefronts = max(map(len, queues))
    verdict = (
        f"With a padding of {padding}, a row is {row_bytes} bytes, and this takes"
        f" {counted(wavefronts, 'wavefront')}."
    )
    picture = Picture(WIDTH, 204, verdict)
    who = "lane" if access == "transposing store" else "row"
    key = f"Each square is a {who} that wants a word from the bank under it."
    picture.text(8, 16, f"{key} Each pass is a wavefront.", size=12)
    for bank, queue in enumerate(queues):
        x = 62 + 22 * bank
        picture.text(x + 10, 136, bank, "middle", size=10)
        for place, lane in enumerate(queue):
            colour = RED if place else BLUE
            picture.box(x, 100 - 22 * place, 20, 20, colour, opacity=0.45)
            picture.text(x + 10, 114 - 22 * place, lane, "middle", size=10)
    for place in range(wavefronts):
        picture.text(54, 114 - 22 * place, f"pass {place + 1}", "end", size=11)
    picture.line([(60, 123), (766, 123)])
    picture.text(54, 136, "bank", "end", size=11)
    picture.text(8, 170, verdict, bold=True)
    if row_bytes % 16:
        warning = (
            "But the rows no longer start at multiples of 16 bytes, so 16-byte loads"
            " would fault."
        )
        picture.text(8, 192, warning, colour=RED)
        picture.summary += f" {warning}"
    return picture
