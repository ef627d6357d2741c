"""A warm-up: the residual add."""

from minikernels.lm import reference
from minikernels.workbook.exercises import Case, Draw, Inputs, KernelProject

from .._shared import ANY, LONG, WIDE

_SOLUTION = '''
ADD = mk.Kernel(r"""
// A thread takes one element. The shape does not matter, so it is one long row.
__global__ void add(const float* residual, const float* x, float* y, int size) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) y[i] = residual[i] + x[i];
}
""", "add")


def my_add(residual, x):
    y = mk.empty(x.shape)
    ADD(mk.ceil_div(x.size, 256), 256, (residual, x, y, x.size))
    return y
'''


def _case(draw: Draw, tokens: int, width: int) -> Case:
    residual = draw.floats("residual", tokens, width)
    x = draw.floats("x", tokens, width)
    return Case({"residual": residual, "x": x}, reference.add(residual, x))


ADD = KernelProject(
    name="my_add",
    chapter="00_first_kernel",
    operation="add",
    solution=_SOLUTION,
    hints=[
        "Rows do not matter here. Treat each array as one row of `x.size` elements.",
        "Give each thread one element, and guard the spare threads of the last block.",
        "Make the result with `mk.empty(x.shape)`, let the kernel fill it, return it.",
    ],
    traffic_hints=[
        "Neighbouring threads should touch neighbouring elements at the same moment.",
        "Use whole warps, and the index `blockIdx.x * blockDim.x + threadIdx.x`.",
    ],
    speed_hints=[
        "A block runs on one SM, and a GPU has over a hundred. How many do you use?",
        "Launch `mk.ceil_div(x.size, 256)` blocks of 256 threads.",
    ],
    inputs=Inputs(
        _case,
        together=[{"tokens": 4100, "width": 1027}],
        tokens=LONG,
        width=WIDE,
        residual=ANY,
        x=ANY,
    ),
    budget_sizes={"tokens": 16, "width": 576},
    budget={"global_load_sectors": 2880, "global_store_sectors": 1440},
    timed_sizes=({"tokens": 1, "width": 576}, {"tokens": 2048, "width": 576}),
)
