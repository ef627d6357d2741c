// The norm, qkv_proj, RoPE and the store to the KV cache, for one token. A strip has
// both elements of each of its pairs. Without RoPE, `frequencies` is null.
#include "../kv_cache.cuh"
#include "gemv.cuh"

constexpr int PAIRS = HEAD_DIM / 2;

__global__ void __launch_bounds__(THREADS, 2) CLUSTER_DIMS
    gemv_qkv(const float* residual, const T* gain, const T* shift, float epsilon,
             const Word* weights, const Range* ranges, const T* bias, T* q, T* k_cache,
             T* v_cache, const int* position, const int* slot, const float* frequencies,
             int page_size) {
  Gemv gemv(weights, ranges, paired_column(Gemv::thread_col(), PAIRS));
  int col = threadIdx.x % (BN / 2);
  int column = paired_column(col, PAIRS);
  float first = bias_at(bias, column);
  float second = bias_at(bias, column + PAIRS);

  // The host wrote the position and the slot, so none of this has to wait.
  int head = column / HEAD_DIM;
  int pair = column % HEAD_DIM;
  bool is_value = head >= HEADS + KV_HEADS;
  T* to = q + column;
  if (head >= HEADS) {
    size_t row = cache_row(*slot, (head - HEADS) % KV_HEADS, KV_HEADS, page_size);
    to = (is_value ? v_cache : k_cache) + row * HEAD_DIM + pair;
  }
  float sine;
  float cosine;
  sincosf(is_value || !frequencies ? 0.0f : *position * frequencies[pair], &sine,
          &cosine);

  float scale = gemv.multiply_normed(residual, gain, shift, epsilon);
  if (gemv.rank > 0 || threadIdx.x >= BN / 2) return;
  first += scale * gemv.total(col);
  second += scale * gemv.total(col + BN / 2);
  to[0] = T(first * cosine - second * sine);
  to[PAIRS] = T(second * cosine + first * sine);
}
