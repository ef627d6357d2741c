"""The exercises of chapter 11."""

from collections.abc import Iterator

import numpy as np

from minikernels.workbook.exercises import (
    UNWRITTEN,
    Case,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    Size,
    TileExercise,
    Trial,
    edited,
    tile_case,
)

from ._shared import ANY, LONG, MANY

_COLUMN_PEAKS = """
@pl.jit(auto_mutex=True)
def column_peaks(
    x: pl.Tensor[[96, 160], pl.DT_FP32], out: pl.Tensor[[1, 160], pl.DT_INT32]
):
    whole = pl.TileType([96, 160], pl.DT_FP32)
    one_row = pl.TileType([1, 160], pl.DT_INT32)
    values = pl.make_tile_group(type=whole, addrs=0x0000, mutex_ids=[0])
    tmp = pl.make_tile_group(type=whole, addrs=0xF000, mutex_ids=[1])
    found = pl.make_tile_group(type=one_row, addrs=0x1E000, mutex_ids=[2])
    with pl.section_vector():
        pl.load(values.current(), x, [0, 0])
        pl.argmax(found.current(), values.current(), tmp.current(), dim=1)
        pl.store(out, found.current(), [0, 0])
"""


def _column_peaks_case(draw: Draw) -> Case:
    x = draw.floats("x", 96, 160)
    return tile_case(x.argmax(0, keepdims=True).astype(np.int32), x=x)


COLUMN_PEAKS = TileExercise(
    name="column_peaks",
    solution=_COLUMN_PEAKS,
    starter=edited(
        _COLUMN_PEAKS, "0xF000", "0x4000", "0x1E000", "0x8000", "dim=1", "dim=0"
    ),
    hints=[
        (
            "A tile takes rows × columns × 4 bytes here."
            " An address may be any Python expression."
        ),
        "`dim` is not NumPy's `axis`.",
    ],
    inputs=Inputs(_column_peaks_case, x=Floats()),
)

_SQUARE_HEAD = """
def wait(source, waiter):
    pl.system.sync_src(set_pipe=source, wait_pipe=waiter, event_id=0)
    pl.system.sync_dst(set_pipe=source, wait_pipe=waiter, event_id=0)

@pl.jit(auto_mutex=False)
def square_by_hand(x: pl.Tensor, out: pl.Tensor):
    LOAD, VECTOR, STORE = pl.PipeType.MTE2, pl.PipeType.V, pl.PipeType.MTE3
    tile_type = pl.TileType([16, 128], pl.DT_FP32)
    values = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=[0])
    with pl.section_vector():
        tile = values.current()
        for row in range(0, x.shape[0], 16):
"""
_WITH_WAITS = """\
            pl.load(tile, x, [row, 0])
            wait(LOAD, VECTOR)
            pl.mul(tile, tile, tile)
            wait(VECTOR, STORE)
            pl.store(out, tile, [row, 0])
            wait(STORE, LOAD)
"""
_WITHOUT_WAITS = """\
            pl.load(tile, x, [row, 0])
            pl.mul(tile, tile, tile)
            pl.store(out, tile, [row, 0])
"""


def _square_case(draw: Draw, rows: int) -> Case:
    x = draw.floats("x", rows, 128)
    return tile_case(x * x, x=x)


SQUARE_BY_HAND = TileExercise(
    name="square_by_hand",
    solution=_SQUARE_HEAD + _WITH_WAITS,
    starter=_SQUARE_HEAD + _WITHOUT_WAITS,
    by_hand=True,
    hints=[
        "`wait(LOAD, VECTOR)` holds the vector pipe until every load so far is done.",
        "The next load overwrites the tile. Which pipe was the last to read it?",
    ],
    inputs=Inputs(_square_case, rows=Size(800, step=16), x=Floats()),
)

_TRIM = "            pl.set_validshape(tile, [min(64, x.shape[0] - row), 128])\n"
_RELU = f"""
@pl.jit(auto_mutex=True)
def tiled_relu(x: pl.Tensor, out: pl.Tensor):
    tile_type = pl.TileType([64, 128], pl.DT_FP32)
    values = pl.make_tile_group(type=tile_type, addrs=0, mutex_ids=[0, 1, 2])
    with pl.section_vector():
        for row in range(0, x.shape[0], 64):
            tile = values.next()
{_TRIM}\
            pl.load(tile, x, [row, 0])
            pl.maximum(tile, tile, 0)
            pl.store(out, tile, [row, 0])
"""


def _relu_case(draw: Draw, rows: int) -> Case:
    x = draw.floats("x", rows, 128)
    return tile_case(np.maximum(x, 0), x=x)


TILED_RELU = TileExercise(
    name="tiled_relu",
    solution=_RELU,
    starter=edited(_RELU, _TRIM, "", "[0, 1, 2]", "[0]", ".next()", ".current()"),
    hints=[
        "The last piece has fewer rows: `pl.set_validshape(tile, [rows, 128])`.",
        "Each mutex id adds a tile to the group, and `.next()` takes them in turn.",
    ],
    inputs=Inputs(_relu_case, rows=Size(5000), x=ANY),
    budget_sizes={"rows": 1000},
    most_cycles=12_000,
)

_REDUCTION = """\
  for (int offset = 16; offset > 0; offset /= 2) {
    float other = __shfl_down_sync(0xffffffff, best, offset);
    int other_index = __shfl_down_sync(0xffffffff, index, offset);
    if (other > best || (other == best && other_index < index)) {
      best = other;
      index = other_index;
    }
  }
"""
_GREEDY = f"""
// One block of 32 threads for each row of logits.
__global__ void greedy_token(const float* logits, int* tokens, int vocab) {{
  const float* row = logits + blockIdx.x * vocab;
  float best = -INFINITY;
  int index = 0;
  for (int i = threadIdx.x; i < vocab; i += 32) {{
    if (row[i] > best) {{
      best = row[i];
      index = i;
    }}
  }}
  // Each lane has the best of its share. Bring the best of all to lane 0.
{_REDUCTION}\
  if (threadIdx.x == 0) tokens[blockIdx.x] = index;
}}
"""


def _greedy_trial_of(logits: np.ndarray) -> Trial:
    rows, vocab = logits.shape
    args = {"logits": logits, "tokens": UNWRITTEN, "vocab": vocab}
    expected = {"tokens": logits.argmax(1).astype(np.int32)}
    # Ample for a warp that shares the row, and far too few for one lane that reads
    # all of a long one.
    budget = {"global_load_requests": 64 * rows}
    return Trial(rows, 32, args, expected, budget=budget)


def _greedy_trial(draw: Draw, rows: int, vocab: int) -> Trial:
    return _greedy_trial_of(draw.floats("logits", rows, vocab))


def _greedy_trials(rng: np.random.Generator) -> Iterator[Trial]:
    for case in (
        [[-3, -1, -2]],
        [[1, 5, 5, 2]],
        np.eye(67),  # Every column wins once.
        rng.integers(0, 40, (9, 300)),
    ):
        yield _greedy_trial_of(np.array(case, np.float32))


GREEDY_TOKEN = KernelExercise(
    name="greedy_token",
    solution=_GREEDY,
    starter=edited(_GREEDY, _REDUCTION, ""),
    hints=[
        (
            "Shuffle both `best` and `index` with `__shfl_down_sync`,"
            " at offsets of 16, 8, 4, 2 and 1."
        ),
        "A lower lane need not hold a lower index, so a tie must compare the indices.",
    ],
    trials=_greedy_trials,
    inputs=Inputs(_greedy_trial, rows=MANY, vocab=LONG, logits=ANY),
)
