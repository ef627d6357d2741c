"""The pictures of chapter 10."""

import itertools

import numpy as np

from minikernels import ops
from minikernels.drawing import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Picture
from minikernels.drawing.charts import WIDTH, Axes, Scale, legend
from minikernels.npu import aclnn
from minikernels.ops.tuned.layout import broadcast_strides
from minikernels.workbook.widgets import Choice, Slider, Toggle, widget

_LIMIT = 200  # Of x and y, either way.
_OUTCOMES = {"finite": BLUE, "overflows to inf": RED, "underflows to -inf": GREY}
_OPERANDS = {
    "a row": np.arange(4),
    "a column": np.arange(3)[:, None],
    "one number": np.array(0),
    "a matrix": np.arange(12).reshape(3, 4),
    "a transposed matrix": np.arange(12).reshape(4, 3).T,
}


@widget(transpose_x=Toggle(True), transpose_out=Toggle())
def two_phases(transpose_x: bool, transpose_out: bool) -> Picture:
    """What the host and the device do during one call on 64 × 64 float32 matrices."""
    x, y, out = np.empty((3, 64, 64), np.float32)
    x = x.T if transpose_x else x
    out = out.T if transpose_out else out
    size, executor = aclnn.logaddexp2_get_workspace_size(x, y, out)
    plan = ", then ".join(executor.steps)
    summary = f"Phase one asks for {size:,} bytes. The device will {plan}."
    picture = Picture(WIDTH, 215, summary)

    def step(
        left: float, top: float, width: float, colour: str, title: str, detail: str
    ) -> None:
        picture.box(left, top, width, 48, colour, stroke=colour, opacity=0.2)
        picture.text(left + width / 2, top + 20, title, "middle", bold=True)
        picture.text(left + width / 2, top + 38, detail, "middle", size=11)

    picture.text(4, 40, "host", bold=True)
    step(56, 12, 112, BLUE, "phase one", "checks and plans")
    step(174, 12, 102, GREY, "you allocate", f"{size:,} bytes")
    step(282, 12, 108, BLUE, "phase two", "queues the plan")
    picture.text(499, 40, "free to plan the next call", "middle", size=12)
    step(608, 12, 162, GREY, "synchronize", "waits for the device")
    picture.text(4, 148, "device", bold=True)
    picture.text(200, 148, "no data is touched yet", "middle", size=12)
    start, end = 340, 770
    width = (end - start + 4) / len(executor.steps)
    for number, words in enumerate(executor.steps):
        verb, rest = words.split(" ", 1)
        colour = GREEN if verb == "run" else ORANGE
        step(start + number * width, 120, width - 4, colour, verb, rest)
    picture.arrow(start, 62, start, 118)
    picture.text(start + 8, 95, "stream", size=12)
    picture.arrow(end, 118, end, 62)
    picture.text(end - 8, 95, "finished", "end", size=12)
    picture.arrow(56, 186, 774, 186)
    picture.text(415, 205, "time (not to scale)", "middle", size=12)
    return picture


def _naive_steps(x: np.ndarray, y: np.ndarray, dtype: str) -> list[np.ndarray]:
    """2^x, 2^y, their sum and its logarithm, each rounded to the type."""

    def rounded(values: np.ndarray) -> np.ndarray:
        return values.astype(dtype).astype(float)

    with np.errstate(over="ignore", divide="ignore"):
        left = rounded(np.exp2(x))
        right = rounded(np.exp2(y))
        total = rounded(left + right)
        return [left, right, total, rounded(np.log2(total))]


@widget(
    x=Slider(-_LIMIT, _LIMIT, 1, 20),
    y=Slider(-_LIMIT, _LIMIT, 1, 18),
    dtype=Choice(["float32", "float16", "bfloat16"]),
)
def logaddexp2(x: int, y: int, dtype: str) -> Picture:
    """Where the naive log2(2^x + 2^y) survives, and the steps of both forms."""
    naive = [float(each) for each in _naive_steps(np.array(x), np.array(y), dtype)]
    stable = float(ops.logaddexp2(x, y, dtype=dtype))
    summary = (
        f"In {dtype}, x = {x} and y = {y} give {naive[-1]:.5g} the naive way,"
        f" and {stable:.5g} the stable way."
    )
    picture = Picture(WIDTH, 350, summary)
    _draw_outcomes(picture, x, y, dtype)

    labels = "2^x", "2^y", "2^x + 2^y", "result"
    naive_steps = dict(zip(labels, naive, strict=True))
    gap = abs(x - y)
    stable_steps = {
        "m = max(x, y)": max(x, y),
        "gap = |x − y|": gap,
        "2^−gap": 2.0**-gap,
        "result": stable,
    }
    _draw_steps(picture, 360, f"naive, in {dtype}", naive_steps)
    _draw_steps(picture, 580, "stable", stable_steps)
    exact = ops.reference.logaddexp2(x, y)
    picture.text(360, 250, f"In float64 the answer is {exact:.7g}.")
    return picture


def _draw_outcomes(picture: Picture, x: int, y: int, dtype: str) -> None:
    """A map of the naive result over all x and y, with a dot at this x and y."""
    ticks = range(-_LIMIT, _LIMIT + 1, 100)
    axes = Axes(picture, (56, 30, 250, 250), Scale("x", ticks), Scale("y", ticks))
    edges = np.arange(-_LIMIT, _LIMIT + 1, 2.0)
    results = _naive_steps(edges[:-1], edges[:-1, None], dtype)[-1]
    outcomes = np.full(results.shape, "finite", object)
    outcomes[np.isposinf(results)] = "overflows to inf"
    outcomes[np.isneginf(results)] = "underflows to -inf"
    for row, (bottom, top) in _runs(outcomes.tolist(), edges):
        height = axes.y(bottom) - axes.y(top)
        for outcome, (left, right) in _runs(row, edges):
            width = axes.x(right) - axes.x(left)
            colour = _OUTCOMES[outcome]
            picture.box(axes.x(left), axes.y(top), width, height, colour, opacity=0.55)
    picture.dot(axes.x(x), axes.y(y), "currentColor")
    picture.text(axes.x(0), axes.y(175), "inf", "middle")
    picture.text(axes.x(-175), axes.y(-182), "-inf", "middle")
    picture.text(axes.x(0), 18, "the naive result", "middle", bold=True)
    legend(picture, 20, 340, _OUTCOMES, opacity=0.55)


def _draw_steps(
    picture: Picture, left: int, title: str, steps: dict[str, float]
) -> None:
    right = left + 185
    picture.text(left, 70, title, bold=True)
    picture.line([(left, 78), (right, 78)])
    for line, (label, value) in enumerate(steps.items()):
        y = 104 + 32 * line
        bold = label == "result"
        colour = None if np.isfinite(value) else RED
        picture.text(left, y, label, bold=bold)
        picture.text(right, y, f"{value:.5g}", "end", colour=colour, bold=bold)


def _runs(values: list, edges: np.ndarray) -> list:
    """Each stretch of equal values, with the edges that it lies between."""
    runs = []
    start = 0
    for value, run in itertools.groupby(values):
        end = start + len(list(run))
        runs.append((value, (edges[start], edges[end])))
        start = end
    return runs


@widget(row=Slider(0, 2, 1, 1), col=Slider(0, 3, 1, 2), y_is=Choice(list(_OPERANDS)))
def broadcasting(row: int, col: int, y_is: str) -> Picture:
    """How an operand looks to a kernel with a 3 × 4 result, and what is in memory."""
    y = _OPERANDS[y_is]
    down, across = (stride // y.itemsize for stride in broadcast_strides(y, (3, 4)))
    offset = row * down + col * across
    summary = (
        f"y is {y_is}, with strides ({down}, {across})."
        f" Result [{row}, {col}] reads its element {offset}."
    )
    picture = Picture(WIDTH, 215, summary)

    def cell(left: float, top: float, element: int, chosen: bool) -> None:
        colour = PURPLE if element == offset else GREY
        stroke = "currentColor" if chosen else None
        opacity = 0.55 if chosen else 0.15
        picture.box(left, top, 32, 32, colour, stroke=stroke, opacity=opacity)
        letter = "abcdefghijkl"[element]
        picture.text(left + 16, top + 21, letter, "middle", bold=element == offset)

    picture.text(50, 18, "what the kernel sees", bold=True)
    for each_row, each_col in itertools.product(range(3), range(4)):
        element = each_row * down + each_col * across
        chosen = (each_row, each_col) == (row, col)
        cell(70 + 35 * each_col, 52 + 35 * each_row, element, chosen)
    for number in range(4):
        picture.text(86 + 35 * number, 45, f"col {number}", "middle", size=11)
    for number in range(3):
        picture.text(63, 72 + 35 * number, f"row {number}", "end", size=11)
    picture.text(340, 18, "what is in memory", bold=True)
    for element in range(y.size):
        cell(340 + 35 * element, 87, element, element == offset)
        picture.text(356 + 35 * element, 134, element, "middle", size=11)
    from_y = 68 + 35 * row
    to_x = 356 + 35 * offset
    picture.line([(215, from_y), (270, from_y), (270, 52), (to_x, 52)], width=1.5)
    picture.arrow(to_x, 52, to_x, 84)
    picture.text(50, 196, f"strides ({down}, {across})", bold=True)
    formula = f"row × {down} + col × {across}"
    filled_in = f"{row} × {down} + {col} × {across}"
    picture.text(340, 196, f"offset = {formula} = {filled_in} = {offset}")
    return picture
