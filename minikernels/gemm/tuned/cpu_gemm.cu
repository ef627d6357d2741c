// What `auto` runs on the CPU device, where a thread is expensive and a long loop over
// neighbours is cheap. On a GPU this would be the slowest kernel here.
//
// A block is one thread, and takes BM rows and a strip of BN columns. With few rows,
// memory sets the speed, so it streams B. With many, it keeps TM x TN sums in vector
// registers. Both add an element's products in the order of k, so a row of C has the
// same bits whatever other rows there are.
#include "../common.cuh"

using T = ELEMENT;
constexpr int STREAMS = 8;
static_assert(BM % TM == 0 && BN % TN == 0);

struct Shared {
  float sum[BM][BN];
  float a_tile[TM][BK];
  float b_tiles[BN / TN][BK][TN];
};

// Calls f(i) for each i below COUNT. The CPU device ignores `#pragma unroll`, and
// an array can be in registers only if its indices are constants.
template <int COUNT, class F>
__device__ void unrolled(F f) {
  if constexpr (COUNT > 1) unrolled<COUNT - 1>(f);
  f(std::integral_constant<int, COUNT - 1>{});
}

// A compiler would fuse `a * b + sum` in some loops and not in others, which rounds
// differently. But where a processor has no FMA, `fmaf` is a slow call.
__device__ inline void add_product(float& sum, float a, float b) {
#ifdef MK_HAS_FMA
  sum = fmaf(a, b, sum);
#else
  sum += a * b;
#endif
}

// Adds the products of STEPS rows of B to the sums. It reads each from end to end,
// which a processor's caches like, and several at once, so that more are on their way.
template <int STEPS>
__device__ void add_streamed(Shared& shared, const T* a, const T* b, int rows, int cols,
                             int n, int k) {
  for (int i = 0; i < rows; i++) {
    float a_values[STEPS];
    unrolled<STEPS>([&](auto step) { a_values[step] = a[offset(i, step, k)]; });
    for (int j = 0; j < cols; j++) {
      float sum = shared.sum[i][j];
      unrolled<STEPS>(
          [&](auto step) { add_product(sum, a_values[step], b[offset(step, j, n)]); });
      shared.sum[i][j] = sum;
    }
  }
}

// Copies B's strip, so that all that a tile reads lies end to end.
__device__ void pack_b(Shared& shared, const T* b, int cols, int n, int steps) {
  for (int col = 0; col < cols; col += TN) {
    for (int step = 0; step < steps; step++) {
      const T* from = &b[offset(step, col, n)];
      float values[TN];
      if (col + TN <= cols) {
        unrolled<TN>([&](auto j) { values[j] = from[j]; });
      } else {
        unrolled<TN>([&](auto j) { values[j] = col + j < cols ? float(from[j]) : 0; });
      }
      unrolled<TN>([&](auto j) { shared.b_tiles[col / TN][step][j] = values[j]; });
    }
  }
}

__device__ void add_to_tile(Shared& shared, int row, int col, int steps) {
  float tile[TM][TN];
  auto for_each = [](auto f) {
    unrolled<TM>([&](auto i) {
      for (int j = 0; j < TN; j++) {
        f(i, j);
      }
    });
  };
  for_each([&](int i, int j) { tile[i][j] = shared.sum[row + i][col + j]; });
  for (int step = 0; step < steps; step++) {
    const float* b_row = shared.b_tiles[col / TN][step];
    for_each([&](int i, int j) {
      add_product(tile[i][j], shared.a_tile[i][step], b_row[j]);
    });
  }
  for_each([&](int i, int j) { shared.sum[row + i][col + j] = tile[i][j]; });
}

// Adds the products of up to BK rows of B to the sums, a tile at a time.
__device__ void add_tiled(Shared& shared, const T* a, const T* b, int rows, int cols,
                          int n, int k, int steps) {
  pack_b(shared, b, cols, n, steps);
  for (int row = 0; row < rows; row += TM) {
    // A tile that hangs over the edge repeats the last row.
    for (int i = 0; i < TM; i++) {
      for (int step = 0; step < steps; step++) {
        shared.a_tile[i][step] = a[offset(min(row + i, rows - 1), step, k)];
      }
    }
    for (int col = 0; col < cols; col += TN) {
      add_to_tile(shared, row, col, steps);
    }
  }
}

__global__ void cpu_gemm(const T* a, const T* b, T* c, int m, int n, int k,
                         const T* bias, bool relu) {
  // The CPU device would fill local arrays with NaN, for every block.
  extern __shared__ float memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);

  int block_row = blockIdx.y * BM;
  int block_col = blockIdx.x * BN;
  int rows = min(BM, m - block_row);
  int cols = min(BN, n - block_col);
  a += offset(block_row, 0, k);
  b += block_col;

  for (int i = 0; i < (rows + TM - 1) / TM * TM; i++) {
    for (int j = 0; j < BN; j++) {
      shared.sum[i][j] = 0;
    }
  }

  int start = 0;
  // Packing B pays only if several tiles use it.
  if (rows > 2 * TM) {
    for (; start < k; start += BK) {
      int steps = min(BK, k - start);
      add_tiled(shared, a + start, b + offset(start, 0, n), rows, cols, n, k, steps);
    }
  } else {
    for (; start + STREAMS <= k; start += STREAMS) {
      add_streamed<STREAMS>(shared, a + start, b + offset(start, 0, n), rows, cols, n,
                            k);
    }
    for (; start < k; start++) {
      add_streamed<1>(shared, a + start, b + offset(start, 0, n), rows, cols, n, k);
    }
  }

  for (int i = 0; i < rows; i++) {
    for (int j = 0; j < cols; j++) {
      int col = block_col + j;
      c[offset(block_row + i, col, n)] = epilogue(shared.sum[i][j], bias, col, relu);
    }
  }
}
