// What `auto` runs on the CPU device, where a thread is expensive and a long loop over
// neighbours is cheap.
//
// A block is one thread. It takes BM rows and a strip of BN columns, and reads each row
// of B's strip once, from end to end, which a processor's caches and vector
// instructions like. On a GPU this would be the slowest kernel here.
#include "../common.cuh"

using T = ELEMENT;
constexpr int BK = 8;

__global__ void cpu_gemm(const T* a, const T* b, T* c, int m, int n, int k,
                         const T* bias, bool relu) {
  int block_row = blockIdx.y * BM;
  int block_col = blockIdx.x * BN;
  int rows = min(BM, m - block_row);
  int cols = min(BN, n - block_col);

  float sum[BM][BN];
  for (int i = 0; i < rows; i++) {
    for (int j = 0; j < cols; j++) {
      sum[i][j] = 0;
    }
  }

  // Taking several steps at once saves loads and stores of the sums, and keeps several
  // rows of B on their way. `steps` carries its value in its type, to be a constant.
  auto advance = [&](int start, auto steps) {
    for (int i = 0; i < rows; i++) {
      float a_values[steps];
      for (int step = 0; step < steps; step++) {
        a_values[step] = a[offset(block_row + i, start + step, k)];
      }
      for (int j = 0; j < cols; j++) {
#pragma unroll
        for (int step = 0; step < steps; step++) {
          float b_value = b[offset(start + step, block_col, n) + j];
          sum[i][j] += a_values[step] * b_value;
        }
      }
    }
  };
  int start = 0;
  for (; start + BK <= k; start += BK) {
    advance(start, std::integral_constant<int, BK>{});
  }
  for (; start < k; start++) {
    advance(start, std::integral_constant<int, 1>{});
  }

  for (int i = 0; i < rows; i++) {
    for (int j = 0; j < cols; j++) {
      store(c, m, n, block_row + i, block_col + j, sum[i][j], bias, relu);
    }
  }
}
