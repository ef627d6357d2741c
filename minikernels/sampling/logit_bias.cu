// Adds a bias to a few of the logits, in place. A bias of -inf bans its token.
//
// The biases of all rows are in one list, and a thread takes one. A token of -1 is
// padding. No token is listed twice for a row, so no two threads write to one logit.
#include "numbers.cuh"

__global__ void logit_bias(float* logits, const int* rows, const int* tokens,
                           const float* biases, int count, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count || tokens[i] < 0) return;
  size_t at = size_t(rows[i]) * width + tokens[i];
  float sum = logits[at] + biases[i];
  logits[at] = isinf(biases[i]) ? sum : saturate<float>(logits[at], sum);
}
