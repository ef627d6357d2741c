"""The exercises of chapter 10."""

from collections.abc import Iterator

import numpy as np

from minikernels.runtime import ceil_div
from minikernels.workbook.exercises import (
    BLOCK,
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    OneOf,
    Trial,
    edited,
)

from ._shared import ANY, LONG

_STABLE = """\
  float gap = x[i] == y[i] ? 0.0f : fabsf(x[i] - y[i]);
  out[i] = fmaxf(x[i], y[i]) + log1pf(expf(-gap));
"""
_LOGADDEXP = f"""
__global__ void logaddexp(const float* x, const float* y, float* out, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
{_STABLE}\
}}
"""


def _logaddexp_trial_of(x: np.ndarray, y: np.ndarray, block: int = 64) -> Trial:
    args = {"x": x, "y": y, "out": UNWRITTEN, "n": x.size}
    expected = np.logaddexp(x.astype(float), y).astype(np.float32)
    return Trial(ceil_div(x.size, block), block, args, {"out": expected})


def _logaddexp_trial(draw: Draw, n: int, block: int) -> Trial:
    return _logaddexp_trial_of(draw.floats("x", n), draw.floats("y", n), block)


def _logaddexp_trials(rng: np.random.Generator) -> Iterator[Trial]:
    """Both inputs are unusual at once."""
    for case in (
        ([100, -200, 500], [99, -201, -500]),
        ([-np.inf, -np.inf], [2, -np.inf]),
        ([1000, -1000, 3], [999, -1001, 3]),  # Past the range of exp in float64 too.
    ):
        yield _logaddexp_trial_of(*np.array(case, np.float32))


LOGADDEXP = KernelExercise(
    name="logaddexp",
    solution=_LOGADDEXP,
    starter=edited(_LOGADDEXP, _STABLE, "  out[i] = logf(expf(x[i]) + expf(y[i]));\n"),
    hints=[
        (
            "Take the larger of the two outside the logarithm."
            " `fmaxf`, `fabsf` and `log1pf` will help."
        ),
        "What is the gap between -inf and -inf? Subtraction says NaN.",
    ],
    trials=_logaddexp_trials,
    inputs=Inputs(
        _logaddexp_trial,
        n=LONG,
        block=BLOCK,
        x=Floats(1e30, also=(-np.inf,)),
        y=Floats(1e30, also=(-np.inf,)),
    ),
)

_THROUGH_STRIDES = """\
  int row = i / cols;
  int col = i % cols;
  out[i] = x[i] + y[row * row_stride + col * col_stride];
"""
_ADD_STRIDED = f"""
// x and out are contiguous [rows][cols]. y has two strides, counted in elements.
__global__ void add_strided(const float* x, const float* y, float* out, int rows,
                            int cols, int row_stride, int col_stride) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= rows * cols) return;
{_THROUGH_STRIDES}\
}}
"""


def _add_strided_trial(
    draw: Draw, rows: int, cols: int, block: int, layout: str
) -> Trial:
    row_stride, col_stride = {
        "row": (0, 1),
        "matrix": (cols, 1),
        "column": (1, 0),
        "number": (0, 0),
        "transposed": (1, rows),
    }[layout]
    row, col = np.indices((rows, cols))
    offsets = row * row_stride + col * col_stride
    x = draw.floats("x", rows, cols)
    y = draw.floats("y", offsets.max() + 1)
    args = {"x": x, "y": y, "out": UNWRITTEN, "rows": rows, "cols": cols}
    args |= {"row_stride": row_stride, "col_stride": col_stride}
    return Trial(ceil_div(x.size, block), block, args, {"out": x + y[offsets]})


_LAYOUTS = OneOf(
    "row",
    "matrix",
    "column",
    "number",
    "transposed",
    says="`y` has any of those five layouts.",
)


ADD_STRIDED = KernelExercise(
    name="add_strided",
    solution=_ADD_STRIDED,
    starter=edited(_ADD_STRIDED, _THROUGH_STRIDES, "  out[i] = x[i] + y[i];\n"),
    hints=[
        "Turn `i` into a row and a column with `/` and `%`.",
        "No `if` is needed: a stride of zero does the work.",
    ],
    inputs=Inputs(
        _add_strided_trial,
        together=[{"rows": 300, "cols": 299, "layout": "transposed"}],
        rows=LONG,
        cols=LONG,
        block=BLOCK,
        layout=_LAYOUTS,
        x=ANY,
        y=ANY,
    ),
)

_PACKED_BRANCH = """\
  if (first + 4 <= n) {
    Pack<float, 4> values = load_pack<4>(x + first);
    Pack<unsigned char, 4> kept = load_pack<4>(mask + first);
    for (int i = 0; i < 4; i++) {
      values.at[i] = values.at[i] * kept.at[i] * scale;
    }
    store_pack(out + first, values);
    return;
  }
"""
_DROPOUT = f"""
#include "pack.cuh"

__global__ void packed_dropout(const float* x, const unsigned char* mask, float* out,
                               int n, float scale) {{
  int first = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
{_PACKED_BRANCH}\
  for (int i = first; i < min(first + 4, n); i++) {{
    out[i] = x[i] * mask[i] * scale;
  }}
}}
"""


def _dropout_trial(draw: Draw, n: int, block: int, scale: float) -> Trial:
    x = draw.floats("x", n)
    mask = draw.ids(3, n).astype(np.uint8)
    args = {"x": x, "mask": mask, "out": UNWRITTEN, "n": n, "scale": scale}
    expected = {"out": x * mask * np.float32(scale)}
    warps = ceil_div(n, 128)  # Each of 32 threads takes four elements.
    budget = {"global_load_requests": 2 * warps, "global_store_requests": warps}
    return Trial(ceil_div(n, 4 * block), block, args, expected, budget=budget)


PACKED_DROPOUT = KernelExercise(
    name="packed_dropout",
    solution=_DROPOUT,
    starter=edited(_DROPOUT, _PACKED_BRANCH, ""),
    hints=[
        (
            "Follow `logaddexp2_packed`."
            " `load_pack<4>(mask + first)` gives a `Pack<unsigned char, 4>`."
        ),
        "Keep the loop for the thread that has fewer than four elements left.",
    ],
    inputs=Inputs(
        _dropout_trial, n=LONG, block=BLOCK, scale=OneOf(1.25, 0.5, 4.0), x=Floats()
    ),
    budget_sizes=[{"n": 1024, "block": 64}],
)
