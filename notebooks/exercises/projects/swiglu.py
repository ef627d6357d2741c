"""A warm-up: the gate of SwiGLU."""

import numpy as np

from minikernels.workbook.exercises import (
    Case,
    Draw,
    Floats,
    Inputs,
    KernelProject,
    Size,
)

from .._shared import LONG
from ..llama import gates_and_ups

_SOLUTION = '''
SWIGLU = mk.Kernel(r"""
// A row of blocks takes a token, and a thread one element of its result.
__global__ void swiglu(const float* gate_up, float* y, int inner) {
  size_t token = blockIdx.x;
  int col = blockIdx.y * blockDim.x + threadIdx.x;
  if (col >= inner) return;
  const float* row = &gate_up[token * 2 * inner];
  float gate = row[col];
  y[token * inner + col] = gate / (1 + expf(-gate)) * row[inner + col];
}
""", "swiglu")


def my_swiglu(gate_up):
    tokens = len(gate_up)
    inner = gate_up.shape[1] // 2
    y = mk.empty((tokens, inner))
    SWIGLU((tokens, mk.ceil_div(inner, 256)), 256, (gate_up, y, inner))
    return y
'''


def _case(draw: Draw, tokens: int, inner: int) -> Case:
    gate_up, expected = gates_and_ups(draw, tokens, inner)
    advice = ""
    if np.abs(gate_up[:, :inner]).max() > 80:
        advice = "Some of these gates are large, and inf / inf is NaN."
    atol = 1e-6 * np.abs(gate_up).max()
    return Case({"gate_up": gate_up}, expected, atol=atol, if_wrong=advice)


SWIGLU = KernelProject(
    name="my_swiglu",
    chapter="14_llama",
    operation="swiglu",
    solution=_SOLUTION,
    hints=[
        "A row of `gate_up` is twice as long as a row of the result.",
        "`gate / (1 + expf(-gate))` is SiLU, and is safe for a gate of any size.",
    ],
    traffic_hints=[
        "Neighbouring lanes should take neighbouring columns.",
        "Load a gate once, into a variable, and do it all in one kernel.",
    ],
    speed_hints=[
        "With one token there is one row. Do its threads wait for loads in turn?",
        "Use a grid of (tokens, blocks across a row), so that no thread needs a loop.",
    ],
    inputs=Inputs(
        _case,
        together=[{"tokens": 700, "inner": 1537}],
        tokens=LONG,
        inner=Size(60_000),
        gate=Floats(),
        up=Floats(),
    ),
    budget_sizes={"tokens": 6, "inner": 1536},
    budget={"global_load_sectors": 2880, "global_store_sectors": 1440},
    timed_sizes=({"tokens": 1, "inner": 1536}, {"tokens": 1024, "inner": 1536}),
)
