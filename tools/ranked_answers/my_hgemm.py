"""Right answers to my_hgemm, from slow to fast."""

from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

PLAIN = exercises.PROJECTS["my_hgemm"].solution
TUNED = exercises.PROJECTS["my_hgemm"].tuned_solution or ""

THREADS = '''
HGEMM = mk.Kernel(r"""
#include <cuda_fp16.h>

__global__ void hgemm(const half* a, const half* b, half* c, int m, int n, int k) {
  int row = blockIdx.y * 8 + threadIdx.y;
  int col = blockIdx.x * 32 + threadIdx.x;
  if (row >= m || col >= n) return;
  float sum = 0;
  for (int i = 0; i < k; i++) sum += float(a[row * k + i]) * float(b[i * n + col]);
  c[row * n + col] = sum;
}
""", "hgemm")


def my_hgemm(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = mk.empty((m, n), np.float16)
    HGEMM((mk.ceil_div(n, 32), mk.ceil_div(m, 8)), (32, 8), (a, b, c, m, n, k))
    return c
'''

THREAD_TILES = edited(
    exercises.PROJECTS["my_gemm"].solution.replace("my_gemm", "my_hgemm"),
    "constexpr int SIDE",
    "#include <cuda_fp16.h>\nconstexpr int SIDE",
    "const float* a, const float* b, float* c",
    "const half* a, const half* b, half* c",
    "? a[(row + i) * k + start + x]",
    "? float(a[(row + i) * k + start + x])",
    "? b[(start + y) * n + col + i]",
    "? float(b[(start + y) * n + col + i])",
    "mk.empty((m, n))",
    "mk.empty((m, n), np.float16)",
)

A_FRAGMENT_A_WARP = '''
HGEMM = mk.Kernel(r"""
#include <mma.h>
using namespace nvcuda::wmma;

constexpr int SIDE = 1;  // In warps.
constexpr int TILE = 16 * SIDE;

__global__ void hgemm(const half* a, const half* b, half* c, int m, int n, int k) {
  __shared__ __align__(32) half a_tile[TILE][16];
  __shared__ __align__(32) half b_tile[16][TILE];
  __shared__ __align__(32) float c_tile[TILE][TILE];
  int top = blockIdx.y * TILE;
  int left = blockIdx.x * TILE;
  int warp_row = threadIdx.x / 32 / SIDE * 16;
  int warp_col = threadIdx.x / 32 % SIDE * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> from_a;
  fragment<matrix_b, 16, 16, 16, half, row_major> from_b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  for (int start = 0; start < k; start += 16) {
    for (int at = threadIdx.x; at < 16 * TILE; at += blockDim.x) {
      int row = top + at / 16;
      int step = start + at % 16;
      a_tile[at / 16][at % 16] = row < m && step < k ? a[row * k + step] : half(0.0f);
      int col = left + at % TILE;
      step = start + at / TILE;
      bool inside = step < k && col < n;
      b_tile[at / TILE][at % TILE] = inside ? b[step * n + col] : half(0.0f);
    }
    __syncthreads();
    load_matrix_sync(from_a, &a_tile[warp_row][0], 16);
    load_matrix_sync(from_b, &b_tile[0][warp_col], TILE);
    mma_sync(sum, from_a, from_b, sum);
    __syncthreads();
  }
  store_matrix_sync(&c_tile[warp_row][warp_col], sum, TILE, mem_row_major);
  __syncthreads();
  for (int at = threadIdx.x; at < TILE * TILE; at += blockDim.x) {
    int row = top + at / TILE;
    int col = left + at % TILE;
    if (row < m && col < n) c[row * n + col] = c_tile[at / TILE][at % TILE];
  }
}
""", "hgemm")
SIDE = 1


def my_hgemm(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = mk.empty((m, n), np.float16)
    grid = (mk.ceil_div(n, 16 * SIDE), mk.ceil_div(m, 16 * SIDE))
    HGEMM(grid, 32 * SIDE * SIDE, (a, b, c, m, n, k))
    return c
'''

WIDE_LOADS = edited(
    PLAIN,
    "int top, int left) {\n",
    """int top, int left) {
  if (cols % 8 == 0) {
    for (int at = 8 * threadIdx.x; at < ROWS * COLS; at += 8 * 128) {
      int row = top + at / COLS;
      int col = left + at % COLS;
      float4 piece = {};
      if (row < rows && col < cols) piece = *(const float4*)&matrix[row * cols + col];
      *(float4*)&tile[at / COLS][at % COLS] = piece;
    }
    return;
  }
""",
)

ANSWERS = {
    "a thread for each output": THREADS,
    "thread tiles, with no tensor cores": THREAD_TILES,
    "one warp in a block": A_FRAGMENT_A_WARP,
    "a fragment for each warp": A_FRAGMENT_A_WARP.replace("SIDE = 1", "SIDE = 2"),
    "a store after each load": edited(
        PLAIN,
        "left + col];\n    }\n  }\n  for (int i = 0; i < ROWS / GAP; i++) tile",
        "left + col];\n    }\n    tile",
        "[col] = values[i];",
        "[col] = values[i];\n  }",
    ),
    "no padding": edited(PLAIN, "PAD = 8", "PAD = 0"),
    "plain": PLAIN,
    "loads of 16 bytes": WIDE_LOADS,
    "large tiles only": edited(TUNED, "else SMALL", "else LARGE"),
    "small tiles only": edited(TUNED, "= LARGE if", "= SMALL if"),
    "tuned": TUNED,
}
