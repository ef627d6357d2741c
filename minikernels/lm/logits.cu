// Makes float32 logits of the last GEMM's result. A thread takes LOGITS of them, so
// that many loads are on their way at once.
//
// GPT-2's logits often lie near -100, where float16 moves in steps of 1/16. So its GEMM
// gives each logit's distance from the row's mean, which is small, and the mean in one
// more column. This adds the two.
#include "pdl.cuh"

constexpr int LOGITS = 8;

// `ld` is the leading dimension of `x`, whose rows are padded.
template <class T>
__global__ void restore_logits(const T* x, float* logits, int vocab_size, int ld,
                               bool is_centred) {
  size_t row = blockIdx.x;
  int first = blockIdx.y * LOGITS * blockDim.x + threadIdx.x;
  pdl_launch_dependents();
  pdl_wait();
  float mean = is_centred ? float(x[row * ld + vocab_size]) : 0.0f;
  T values[LOGITS];
  for (int i = 0; i < LOGITS; i++) {
    values[i] = x[row * ld + min(first + i * int(blockDim.x), vocab_size - 1)];
  }
  for (int i = 0; i < LOGITS; i++) {
    int token = first + i * blockDim.x;
    if (token < vocab_size) logits[row * vocab_size + token] = float(values[i]) + mean;
  }
}
