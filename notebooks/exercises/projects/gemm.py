"""A tiled GEMM."""

from minikernels.workbook.exercises import Case, Draw, Inputs, KernelProject

from .._shared import LONG, TERMS, product

_SOLUTION = '''
GEMM = mk.Kernel(r"""
constexpr int SIDE = 16;          // A block has SIDE x SIDE threads,
constexpr int EACH = 4;           // a thread EACH x EACH outputs,
constexpr int TILE = SIDE * EACH; // and so a block has TILE x TILE.

__global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float a_tile[TILE][SIDE];
  __shared__ float b_tile[SIDE][TILE];
  int x = threadIdx.x;
  int y = threadIdx.y;
  // A thread's rows and columns are SIDE apart, so that lanes lie side by side.
  int row = blockIdx.y * TILE + y;
  int col = blockIdx.x * TILE + x;

  float sums[EACH][EACH] = {};
  for (int start = 0; start < k; start += SIDE) {
    for (int i = 0; i < TILE; i += SIDE) {
      bool in_a = row + i < m && start + x < k;
      bool in_b = start + y < k && col + i < n;
      a_tile[y + i][x] = in_a ? a[(row + i) * k + start + x] : 0.0f;
      b_tile[y][x + i] = in_b ? b[(start + y) * n + col + i] : 0.0f;
    }
    __syncthreads();
    for (int step = 0; step < SIDE; step++) {
      float from_b[EACH];
      for (int j = 0; j < EACH; j++) from_b[j] = b_tile[step][x + j * SIDE];
      for (int i = 0; i < EACH; i++) {
        float from_a = a_tile[y + i * SIDE][step];
        for (int j = 0; j < EACH; j++) sums[i][j] += from_a * from_b[j];
      }
    }
    __syncthreads();
  }

  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) {
      int out_row = row + i * SIDE;
      int out_col = col + j * SIDE;
      if (out_row < m && out_col < n) c[out_row * n + out_col] = sums[i][j];
    }
  }
}
""", "gemm")


def my_gemm(a, b):
    m, k = a.shape
    n = b.shape[1]
    c = mk.empty((m, n))
    GEMM((mk.ceil_div(n, 64), mk.ceil_div(m, 64)), (16, 16), (a, b, c, m, n, k))
    return c
'''


def _case(draw: Draw, m: int, n: int, k: int) -> Case:
    a = draw.floats("a", m, k)
    b = draw.floats("b", k, n)
    c, rounding = product(a, b)
    return Case({"a": a, "b": b}, c, atol=rounding)


GEMM = KernelProject(
    name="my_gemm",
    chapter="07_gemm_registers",
    solution=_SOLUTION,
    hints=[
        "Start with rung 2: a thread for each output, and `threadIdx.x` along a row.",
        "The grid is (x, y), with the columns first. Guard both edges.",
    ],
    traffic_hints=[
        "Load tiles of 16 × 16 or more into shared memory, as rung 3 does.",
        "Fill a tile with zeros beyond a matrix's edge, and mind the second barrier.",
    ],
    speed_hints=[
        "Count the loads from shared memory for each multiply-add. Rung 4 cuts them.",
        "Give a thread 4 × 4 outputs. Each step, load 4 values of `a` and 4 of `b`.",
        "If a thread's columns are 16 apart, the lanes of a warp use different banks.",
    ],
    inputs=Inputs(
        _case,
        together=[
            {"m": 33, "n": 129, "k": 70},
            {"m": 260, "n": 130, "k": 5},
            {"m": 256, "n": 128, "k": 256},
        ],
        growth=150_000,
        m=LONG,
        n=LONG,
        k=LONG,
        a=TERMS,
        b=TERMS,
    ),
    budget_sizes={"m": 128, "n": 128, "k": 128},
    budget={"global_load_sectors": 40_000},
    timed_sizes=({"m": 2048, "n": 1024, "k": 128},),
)
