// For a few rows of A, as when a model generates a token. Each element of B is used about once, so all that matters
// is to have enough of B on its way from memory at every moment.
//
// Tiles of C would be too few to occupy the card. So a block takes BM rows and a narrow strip of columns, and its
// threads split k: LANES of them lie across the strip, and each such slice takes every SLICES-th row of B. A thread
// asks for DEPTH rows before it uses any. At the end, the slices' sums are added up, always in the same order.
//
// B is never copied. If its rows are not aligned to 16 bytes, WIDTH is 1 and a thread makes more, narrower loads.
#include "wide.cuh"

using T = ELEMENT;
constexpr int THREADS = WARPS * 32, TN = WIDE<T>, BN = LANES * TN, SLICES = THREADS / LANES;
constexpr int WIDTH = ALIGNED ? WIDE<T> : 1;
using Piece = std::conditional_t<WIDTH == 1, T, uint4>;

__global__ void __launch_bounds__(THREADS)
skinny(const T* a, const T* b, T* c, int m, int n, int k, const T* bias, bool relu) {
  __shared__ float partial[WARPS][BM][BN];

  int block_row = blockIdx.y * BM, block_col = blockIdx.x * BN;
  int slice = threadIdx.x / LANES, across = threadIdx.x % LANES;
  auto col_of = [&](int j) { return WIDTH == 1 ? j * LANES + across : across * TN + j; };

  float sum[BM][TN] = {};
  for (int start = slice; start < k; start += DEPTH * SLICES) {
    T a_values[DEPTH][BM];
    Piece b_values[DEPTH][TN / WIDTH];
#pragma unroll
    for (int turn = 0; turn < DEPTH; turn++) {
      int step = start + turn * SLICES;
      const T* strip = b + offset(step, block_col, n);
      for (int j = 0; j < TN; j += WIDTH)
        b_values[turn][j / WIDTH] = step < k && block_col + col_of(j) < n ? *(const Piece*)&strip[col_of(j)] : Piece{};
      for (int i = 0; i < BM; i++)
        a_values[turn][i] = step < k && block_row + i < m ? a[offset(block_row + i, step, k)] : T{};
    }
#pragma unroll
    for (int turn = 0; turn < DEPTH; turn++)
      for (int i = 0; i < BM; i++)
        for (int j = 0; j < TN; j++) sum[i][j] += float(a_values[turn][i]) * float(((const T*)b_values[turn])[j]);
  }

  // First the slices within each warp, then the warps.
#pragma unroll
  for (int i = 0; i < BM; i++)
#pragma unroll
    for (int j = 0; j < TN; j++) {
      for (int gap = LANES; gap < 32; gap *= 2) sum[i][j] += __shfl_xor_sync(~0u, sum[i][j], gap);
      if (threadIdx.x % 32 < LANES) partial[threadIdx.x / 32][i][col_of(j)] = sum[i][j];
    }
  __syncthreads();
  Pieces<BM, BN, 1, THREADS>::each([&](int, int row, int col) {
    float total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += partial[warp][row][col];
    store(c, m, n, block_row + row, block_col + col, total, bias, relu);
  });
}
