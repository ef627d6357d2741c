// Copies from global to shared memory that pass through no register, and that the thread does not wait for.
//
// __pipeline_commit() closes a group of them, and __pipeline_wait_prior(n) waits for all of this thread's groups but
// the newest n. Cards before sm_80 have no such instruction, and copy at once.
#pragma once
#include <cuda_pipeline.h>

#include "wide.cuh"

// 16 bytes of a matrix with padded rows, or zeros from outside it.
template <class T> __device__ inline void copy_async(T* to, const T* matrix, int rows, int cols, int row, int col) {
  const T* from = matrix + offset(row, col, pitch<T>(cols));
  if (row < rows && col < cols) __pipeline_memcpy_async(to, from, 16);
  else *(uint4*)to = uint4{};
}
