// Rows of Q, K or V in shared memory, which cp.async fills in the background. A row's
// pieces trade places by its number, which keeps ldmatrix free of bank conflicts.
#pragma once
#include <cuda_pipeline.h>

#include "common.cuh"

constexpr int PIECES = WIDTH / 8;  // How many 16-byte pieces a padded head has.
// The threads that share a row. They are few, as each must look up the row's page.
constexpr int ROW_THREADS = PIECES < 8 ? PIECES : 8;

// Starts to copy 16 bytes. If they are not `inside`, it reads none, and writes zeros.
__device__ inline void copy_async(uint4* to, const T* from, bool inside) {
  unsigned address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(address), "l"(from), "r"(inside ? 16 : 0));
}

// LOADERS neighbouring threads share the copying.
template <int ROWS, int LOADERS>
struct SwizzledTile {
  uint4 pieces[ROWS][PIECES];

  __device__ uint4* at(int row, int dim) {
    int swizzle = PIECES == 4 ? row / 2 % 4 : row % 8;
    return &pieces[row][dim / 8 ^ swizzle];
  }

  // `row_at(i)` says where row i is. Rows from `end` on become zeros.
  template <class RowAt>
  __device__ void load(RowAt row_at, int start, int end) {
#pragma unroll
    for (int top = 0; top < ROWS; top += LOADERS / ROW_THREADS) {
      int row = top + threadIdx.x % LOADERS / ROW_THREADS;
      bool inside = start + row < end;
      const T* from = row_at(inside ? start + row : start);
#pragma unroll
      for (int left = 0; left < PIECES; left += ROW_THREADS) {
        int dim = 8 * (left + threadIdx.x % ROW_THREADS);
        copy_async(at(row, dim), from + dim, inside && dim < HEAD_DIM);
      }
    }
    __pipeline_commit();
  }
};
