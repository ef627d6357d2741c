// All that lies between qkv_proj and attention, in one launch. It cuts a token's row
// into queries, keys and values, applies Qwen3's norm and then RoPE to the first two,
// and stores the last two in the KV cache. The gains may be null, and then so may the
// frequencies.
//
// A block takes blockDim.y heads of one token, which share their sines and cosines. A
// team of TEAM lanes takes a head, and a lane N neighbouring pairs at a time.
#include "../kv_cache.cuh"
#include "pack.cuh"
#include "pdl.cuh"
#include "reduce.cuh"

constexpr int MOST_PAIRS = 128;

template <class T, int N, int TEAM>
__global__ void rope_and_store(const T* qkv, T* q, T* k_cache, T* v_cache,
                               const int* positions, const int* slots,
                               const float* frequencies, const T* q_gain,
                               const T* k_gain, int heads, int kv_heads, int head_dim,
                               int page_size, float epsilon) {
  __shared__ float sines[MOST_PAIRS];
  __shared__ float cosines[MOST_PAIRS];
  size_t token = blockIdx.x;
  int all_heads = heads + 2 * kv_heads;
  int head = blockIdx.y * blockDim.y + threadIdx.y;
  int pairs = head_dim / 2;

  // The host wrote the position and the slot, and no kernel does.
  pdl_launch_dependents();
  int slot = slots[token];
  if (frequencies) {
    int thread = threadIdx.y * TEAM + threadIdx.x;
    for (int pair = thread; pair < pairs; pair += TEAM * blockDim.y) {
      sincosf(positions[token] * frequencies[pair], &sines[pair], &cosines[pair]);
    }
    __syncthreads();
  }
  pdl_wait();

  // A team with no head reads the last, since its warp's shuffles need it.
  const T* from = qkv + (token * all_heads + min(head, all_heads - 1)) * head_dim;
  float scale = 1;
  if (q_gain) {
    float squares = 0;
    for (int dim = N * threadIdx.x; dim < head_dim; dim += N * TEAM) {
      Pack<T, N> pack = load_pack<N>(&from[dim]);
      for (int i = 0; i < N; i++) {
        squares += float(pack.at[i]) * float(pack.at[i]);
      }
    }
    scale = rsqrtf(warp_sum(squares, TEAM) / head_dim + epsilon);
  }

  bool is_query = head < heads;
  bool is_value = head >= heads + kv_heads;
  if (head >= all_heads || (!is_query && slot < 0)) return;
  const T* gain = is_value ? nullptr : is_query ? q_gain : k_gain;
  T* to = q + (token * heads + head) * head_dim;
  if (!is_query) {
    size_t row = cache_row(slot, (head - heads) % kv_heads, kv_heads, page_size);
    to = (is_value ? v_cache : k_cache) + row * head_dim;
  }

  for (int pair = N * threadIdx.x; pair < pairs; pair += N * TEAM) {
    Pack<T, N> firsts = load_pack<N>(&from[pair]);
    Pack<T, N> seconds = load_pack<N>(&from[pair + pairs]);
    if (frequencies && !is_value) {
      Pack<T, N> first_gains = gain ? load_pack<N>(&gain[pair]) : Pack<T, N>{};
      Pack<T, N> second_gains = gain ? load_pack<N>(&gain[pair + pairs]) : Pack<T, N>{};
      for (int i = 0; i < N; i++) {
        float first = firsts.at[i];
        float second = seconds.at[i];
        if (gain) {
          first *= scale * float(first_gains.at[i]);
          second *= scale * float(second_gains.at[i]);
        }
        firsts.at[i] = T(first * cosines[pair + i] - second * sines[pair + i]);
        seconds.at[i] = T(second * cosines[pair + i] + first * sines[pair + i]);
      }
    }
    store_pack(&to[pair], firsts);
    store_pack(&to[pair + pairs], seconds);
  }
}
