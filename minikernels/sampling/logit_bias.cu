// Adds a bias to a few tokens of each row, in place. A bias of -inf bans its token.
//
// Each row has `count` tokens, padded with -1, and a bias for each. A thread takes one
// of them. No token is listed twice in a row, so no two threads write to one logit.
#include "numbers.cuh"

__global__ void logit_bias(float* logits, const int* tokens, const float* biases,
                           int count, int width) {
  size_t row = blockIdx.y;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  int token = tokens[row * count + i];
  if (token < 0) return;
  float bias = biases[row * count + i];
  float logit = logits[row * width + token];
  float sum = logit + bias;
  logits[row * width + token] = isinf(bias) ? sum : saturate<float>(logit, sum);
}
