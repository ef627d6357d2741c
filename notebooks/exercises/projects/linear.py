"""A linear layer for a few tokens: a GEMV."""

from minikernels.workbook.exercises import (
    Case,
    Draw,
    Inputs,
    KernelProject,
    OneOf,
    Size,
)

from .._shared import TERMS, WIDE, product

_SOLUTION = '''
LINEAR = mk.Kernel(r"""
constexpr int WARPS = 8;

// Split-K inside a block. A block takes 32 outputs of one token, a lane one of those
// outputs, and a warp a share of the inputs.
__global__ void linear(const float* x, const float* weight, const float* bias, float* y,
                       int inputs, int outputs) {
  size_t token = blockIdx.y;
  int lane = threadIdx.x;
  int warp = threadIdx.y;
  int col = blockIdx.x * 32 + lane;

  float sum = 0;
  if (col < outputs) {
    for (int i = warp; i < inputs; i += WARPS) {
      sum += x[token * inputs + i] * weight[(size_t)i * outputs + col];
    }
  }
  __shared__ float sums[WARPS][32];
  sums[warp][lane] = sum;
  __syncthreads();

  if (warp > 0 || col >= outputs) return;
  for (int other = 1; other < WARPS; other++) sum += sums[other][lane];
  y[token * outputs + col] = bias ? sum + bias[col] : sum;
}
""", "linear")


def my_linear(x, weight, bias):
    tokens, inputs = x.shape
    outputs = weight.shape[1]
    y = mk.empty((tokens, outputs))
    grid = (mk.ceil_div(outputs, 32), tokens)
    LINEAR(grid, (32, 8), (x, weight, bias, y, inputs, outputs))
    return y
'''


def _case(draw: Draw, tokens: int, outputs: int, inputs: int, has_bias: bool) -> Case:
    x = draw.floats("x", tokens, inputs)
    weight = draw.floats("weight", inputs, outputs)
    bias = draw.floats("bias", outputs) if has_bias else None
    y, rounding = product(x, weight)
    expected = y if bias is None else y + bias
    return Case({"x": x, "weight": weight, "bias": bias}, expected, atol=rounding)


LINEAR = KernelProject(
    name="my_linear",
    chapter="08_tensor_cores",
    operation="linear",
    solution=_SOLUTION,
    hints=[
        "Start with a thread for each output, and a loop over the inputs.",
        "Pass `bias` on even when it is `None`. The kernel then gets a null pointer.",
    ],
    traffic_hints=[
        "`weight` is [inputs, outputs]. Which of its elements lie side by side?",
        "Give neighbouring lanes neighbouring outputs, and the same input.",
    ],
    speed_hints=[
        "576 outputs are only 18 warps, each with a long loop. Split the inputs too.",
        "Let a block take 32 outputs, and each of its 8 warps a share of the inputs.",
        "Put the warps' sums in shared memory. After a barrier, one warp adds them.",
    ],
    inputs=Inputs(
        _case,
        together=[
            {"tokens": 3, "inputs": 576, "outputs": 100},
            {"tokens": 17, "inputs": 2100, "outputs": 132},
        ],
        growth=10_000,
        tokens=Size(600),
        outputs=WIDE,
        inputs=WIDE,
        has_bias=OneOf(True, False, says="`bias` may be `None`."),
        x=TERMS,
        weight=TERMS,
        bias=TERMS,
    ),
    budget_sizes={"tokens": 1, "inputs": 576, "outputs": 256, "has_bias": False},
    budget={"global_load_sectors": 30_000},
    timed_sizes=(
        {"tokens": 1, "inputs": 576, "outputs": 3072, "has_bias": False},
        {"tokens": 1, "inputs": 1536, "outputs": 576, "has_bias": False},
    ),
)
