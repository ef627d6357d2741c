"""Chapter 16: the small kernels that keep a server's books."""

from dataclasses import replace

import numpy as np

from minikernels.runtime import ceil_div
from minikernels.workbook.exercises import (
    BLOCK,
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    Size,
    Trial,
    edited,
)

from ._shared import GRID, MANY, before, up_to

_SLOTS = """
// A block takes a request, whose chunk is tokens starts[r] to starts[r + 1] - 1 of the
// batch. It already has computed[r] tokens in the cache.
// block_table is [requests, max_pages].
__global__ void slot_mapping(const int* starts, const int* computed,
                             const int* block_table, int* slots, int page_size,
                             int max_pages) {
  int r = blockIdx.x;
  int end = starts[r + 1];
  for (int token = starts[r] + threadIdx.x; token < end; token += blockDim.x) {
    int position = computed[r] + token - starts[r];
    int page = block_table[r * max_pages + position / page_size];
    slots[token] = page * page_size + position % page_size;
  }
}
"""


_CHUNK = Size(70_000, label="tokens of a request")


def _starts_of(counts: np.ndarray) -> np.ndarray:
    return np.cumsum([0, *counts]).astype(np.int32)


def _slots_trial(
    draw: Draw, requests: int, computed: int, chunk: int, page_size: int, block: int
) -> Trial:
    """`computed` and `chunk` are the most that a request has."""
    counts = 1 + draw.ids(chunk, requests)
    already = draw.ids(computed + 1, requests)
    max_pages = ceil_div(computed + chunk, page_size)
    table = 1 + draw.rng.permutation(requests * max_pages).reshape(requests, -1)
    in_order = (page_size * table[..., None] + np.arange(page_size)).reshape(
        requests, -1
    )
    chunks = zip(in_order, already, counts, strict=True)
    slots = np.concatenate([row[old : old + new] for row, old, new in chunks])
    args = {
        "starts": _starts_of(counts),
        "computed": already,
        "block_table": table.astype(np.int32),
        "slots": UNWRITTEN,
        "page_size": page_size,
        "max_pages": max_pages,
    }
    return Trial(requests, block, args, {"slots": slots.astype(np.int32)})


SLOT_MAPPING = KernelExercise(
    name="slot_mapping",
    solution=_SLOTS,
    starter=up_to(_SLOTS, "  int end"),
    hints=[
        "A chunk may have more tokens than the block has threads.",
        "A token's position is `computed[r]` plus its place in the chunk.",
    ],
    inputs=Inputs(
        _slots_trial,
        requests=MANY,
        computed=Size(70_000, least=0),
        chunk=_CHUNK,
        page_size=Size(256),
        block=BLOCK,
    ),
)

_LAST = """
// x is [tokens, width], and request r has its rows starts[r] to starts[r + 1] - 1.
// A block takes a request, and a thread a column. y is [requests, width].
__global__ void last_rows(const float* x, const int* starts, float* y) {
  int r = blockIdx.x;
  int col = threadIdx.x;
  int width = blockDim.x;
  y[r * width + col] = x[(starts[r + 1] - 1) * width + col];
}
"""


def _last_trial(draw: Draw, requests: int, width: int, chunk: int) -> Trial:
    """`chunk` is the most tokens that a request has."""
    starts = _starts_of(1 + draw.ids(chunk, requests))
    x = draw.floats("x", starts[-1], width)
    args = {"x": x, "starts": starts, "y": UNWRITTEN}
    return Trial(requests, width, args, {"y": x[starts[1:] - 1]})


LAST_ROWS = KernelExercise(
    name="last_rows",
    solution=_LAST,
    starter=edited(_LAST, "(starts[r + 1] - 1)", "starts[r]"),
    hints=[
        "It is right while every request has one token. Which token predicts the next?"
    ],
    inputs=Inputs(
        _last_trial, requests=MANY, width=Size(1024), chunk=_CHUNK, x=Floats()
    ),
)

_RELEASE = """
// A thread takes one page of one finished request. A page with no holder left goes on
// the count of free pages.
__global__ void release_pages(const int* pages, int* holders, int* free_pages) {
  int page = pages[blockIdx.x * blockDim.x + threadIdx.x];
  int before = atomicSub(&holders[page], 1);
  if (before == 1) atomicAdd(free_pages, 1);
}
"""
_RELEASE_STARTER = (
    before(_RELEASE, "  int before")
    + "  holders[page] -= 1;\n  if (holders[page] == 0) atomicAdd(free_pages, 1);\n}\n"
)


def _release_trial(draw: Draw, grid: int, block: int, pages: int) -> Trial:
    table = draw.ids(pages, grid, block)
    table[:, 0] = table[0, 0]  # All the requests share their first page.
    releases = np.bincount(table.ravel())
    left = np.arange(len(releases), dtype=np.int32) % 4 // 2 * (1 + table.size % 3)
    freed = np.count_nonzero((releases > 0) & (left == 0))
    args = {
        "pages": table,
        "holders": (releases + left).astype(np.int32),
        "free_pages": np.array([5], np.int32),
    }
    expected = {"holders": left, "free_pages": np.array([5 + freed], np.int32)}
    return Trial(grid, block, args, expected)


RELEASE_PAGES = KernelExercise(
    name="release_pages",
    solution=_RELEASE,
    starter=_RELEASE_STARTER,
    hints=[
        "Two requests that share a page change its count at the same moment.",
        "`atomicSub` returns the count as it was, so just one thread sees a 1.",
    ],
    inputs=Inputs(
        _release_trial,
        together=[{"grid": 70, "block": 33, "pages": 3000}],
        grid=GRID,
        block=replace(BLOCK, usual=1),
        pages=Size(70_000, label="pages in the pool"),
    ),
)
