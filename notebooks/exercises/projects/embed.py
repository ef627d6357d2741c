"""A warm-up: the embedding."""

from minikernels.lm import reference
from minikernels.workbook.exercises import Case, Draw, Inputs, KernelProject, Size

from .._shared import ANY, LONG

_SOLUTION = '''
EMBED = mk.Kernel(r"""
// A row of blocks takes a token, and a thread one of its columns.
__global__ void embed(const int* ids, const float* table, float* y, int width) {
  size_t token = blockIdx.x;
  int col = blockIdx.y * blockDim.x + threadIdx.x;
  size_t id = ids[token];
  if (col < width) y[token * width + col] = table[id * width + col];
}
""", "embed")


def my_embed(ids, table):
    tokens = len(ids)
    width = table.shape[1]
    y = mk.empty((tokens, width))
    EMBED((tokens, mk.ceil_div(width, 256)), 256, (ids, table, y, width))
    return y
'''


def _case(draw: Draw, vocab: int, tokens: int, width: int) -> Case:
    ids = draw.ids(vocab, tokens)
    table = draw.floats("table", vocab, width)
    return Case({"ids": ids, "table": table}, reference.embed(ids, table))


EMBED = KernelProject(
    name="my_embed",
    chapter="12_generate",
    operation="embed",
    solution=_SOLUTION,
    hints=[
        "Row `token` of the result is row `ids[token]` of the table.",
        "A row may be wider than a block. Loop along it, or give it several blocks.",
    ],
    traffic_hints=[
        "Put the lanes of a warp side by side along a row, not down a column."
    ],
    speed_hints=[
        "With one token there is one row. Do its threads wait for loads in turn?",
        "Use a grid of (tokens, blocks across a row), so that no thread needs a loop.",
    ],
    inputs=Inputs(
        _case,
        together=[{"vocab": 40, "tokens": 2050, "width": 577}],
        vocab=Size(270_000, usual=3),
        tokens=LONG,
        width=Size(60_000),
        table=ANY,
    ),
    budget_sizes={"vocab": 2000, "tokens": 16, "width": 576},
    budget={"global_load_sectors": 2000, "global_store_sectors": 1440},
    timed_sizes=(
        {"vocab": 2000, "tokens": 1, "width": 576},
        {"vocab": 2000, "tokens": 2048, "width": 576},
    ),
)
