"""Answers to my_gemm, from the ladder's first rung up."""

from minikernels.workbook.exercises import PROJECTS, edited

PLAIN = PROJECTS["my_gemm"].solution
TUNED = PROJECTS["my_gemm"].tuned_solution
PICK = "128 if (m // 128) * (n // 128) >= 32 else 32"

BY_OUTPUT = '''
GEMM = mk.Kernel(r"""
__global__ void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  int row = blockIdx.y * 16 + threadIdx.y;
  int col = blockIdx.x * 16 + threadIdx.x;
  if (row >= m || col >= n) return;
  float sum = 0;
  for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + col];
  c[row * n + col] = sum;
}
""", "gemm")


def my_gemm(a, b):
    m, k = a.shape
    n = b.shape[1]
    c = mk.empty((m, n))
    GEMM((mk.ceil_div(n, 16), mk.ceil_div(m, 16)), (16, 16), (a, b, c, m, n, k))
    return c
'''


def with_thread_tile(each: int) -> str:
    source = edited(PLAIN, "EACH = 4", f"EACH = {each}")
    return source.replace(", 64)", f", {16 * each})")


ANSWERS = {
    "lanes down a column": edited(
        BY_OUTPUT,
        *("y * 16 + threadIdx.y", "y * 16 + threadIdx.x"),
        *("x * 16 + threadIdx.x", "x * 16 + threadIdx.y"),
    ),
    "a thread for each output": BY_OUTPUT,
    "tiles of 16": with_thread_tile(1),
    "thread tiles of 2": with_thread_tile(2),
    "plain": PLAIN,
    "thread tiles of 8": with_thread_tile(8),
    "tuned, always 32": edited(TUNED, PICK, "32"),
    "tuned, always 64": edited(
        TUNED, PICK, "64", "{128:", "{64:", "128, 8, 2", "64, 4, 1"
    ),
    "tuned, always 128": edited(TUNED, PICK, "128"),
    "tuned": TUNED,
}
