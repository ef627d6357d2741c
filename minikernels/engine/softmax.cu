// Turns each row of scores into probabilities.
//
// A warp takes a row, and its lanes divide the columns among them. So both reductions
// are shuffles, and need no shared memory and no barrier.
#include "reduce.cuh"

__global__ void softmax(const float* scores, float* probabilities, size_t rows,
                        int cols) {
  size_t row = ((size_t)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  int lane = threadIdx.x % 32;
  if (row >= rows) return;
  scores += row * cols;
  probabilities += row * cols;

  float largest = -INFINITY;  // Taken off every score, so that expf cannot overflow.
  for (int col = lane; col < cols; col += 32) {
    largest = fmaxf(largest, scores[col]);
  }
  largest = warp_max(largest);

  float total = 0;
  for (int col = lane; col < cols; col += 32) {
    total += expf(scores[col] - largest);
  }
  total = warp_sum(total);

  for (int col = lane; col < cols; col += 32) {
    probabilities[col] = expf(scores[col] - largest) / total;
  }
}
