// The log-softmax of a few tokens in each row: the drawn one, and then the n best.
//
// One block takes a row. Two reductions give the log of the softmax's denominator, and
// the rest of the log-softmax is never written. Then each thread offers its best token,
// and the block picks a winner, n times. Only the winner has to look for another.
#include "reduce.cuh"
#include "tokens.cuh"

// Of this thread's tokens, the largest key that is below `limit`, or 0 if none is.
__device__ u64 best_below(u64 limit, const float* logits, int width) {
  u64 best = 0;
  for (int token = threadIdx.x; token < width; token += blockDim.x) {
    u64 key = key_of(logits[token], token);
    if (key < limit) best = max(best, key);
  }
  return best;
}

// `ids` and `logprobs` have 1 + n columns. A drawn token of -1 gets NaN.
__global__ void top_logprobs(const float* logits, const int* drawn, int* ids,
                             float* logprobs, int n, int width) {
  size_t row = blockIdx.x;
  logits += row * width;
  ids += row * (1 + n);
  logprobs += row * (1 + n);

  float largest = -INFINITY;
  for (int token = threadIdx.x; token < width; token += blockDim.x) {
    largest = fmaxf(largest, logits[token]);
  }
  largest = block_max(largest);
  float sum = 0.0f;
  for (int token = threadIdx.x; token < width; token += blockDim.x) {
    sum += expf(logits[token] - largest);
  }
  float log_sum = logf(block_sum(sum));

  if (threadIdx.x == 0) {
    int token = drawn[row];
    ids[0] = token;
    logprobs[0] = token < 0 ? NAN : logits[token] - largest - log_sum;
  }
  u64 mine = n > 0 ? best_below(~u64(0), logits, width) : 0;
  for (int place = 1; place <= n; place++) {
    u64 winner = block_reduce(mine, u64(0), [](u64 a, u64 b) { return max(a, b); });
    if (mine == winner) {
      int token = token_of(winner);
      ids[place] = token;
      logprobs[place] = logits[token] - largest - log_sum;
      mine = best_below(winner, logits, width);
    }
  }
}
