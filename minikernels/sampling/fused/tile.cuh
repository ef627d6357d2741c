// A block's chunk of one row, in shared memory: tile[g] holds the logits of group g.
//
// A warp loads a group, so its loads are coalesced. Then one thread takes each group.
// A group has a word of padding, or those threads would all be in the same bank.
#pragma once
#include "adjusted_row.cuh"

constexpr int TILE_WARPS = TILE_THREADS / 32;

template <int CHUNK>
using Tile = float[CHUNK / GROUP][GROUP + 1];

// A thread asks for all of its logits at once, and may do other work while they travel.
template <typename T, int N>
__device__ void start_loads(const Row<T>& row, int first_token, T (&stored)[N]) {
  int token = first_token + threadIdx.x;
  int left = row.vocab_size - token;
  const T* logits = row.logits + token;
#pragma unroll
  for (int i = 0; i < N; i++) {
    stored[i] = i * TILE_THREADS < left ? logits[i * TILE_THREADS] : T(-INFINITY);
  }
}

// Applies bias and temperature to what `start_loads` fetched, and stores that.
template <typename T, int N>
__device__ void fill_tile(const Row<T>& row, int first_token, const T (&stored)[N],
                          Tile<N * TILE_THREADS>& tile) {
  auto token = [=](int i) { return first_token + int(threadIdx.x) + i * TILE_THREADS; };
  float logits[N];
  row.scale(stored, token, logits);
#pragma unroll
  for (int i = 0; i < N; i++) {
    tile[threadIdx.x / 32 + i * TILE_WARPS][threadIdx.x % 32] = logits[i];
  }
}

// Penalties and minimum length, for one group of the tile. Few tokens are touched, so
// this visits only those.
template <typename T>
__device__ void penalize_group(const Row<T>& row, float* logits, int group,
                               unsigned seen) {
  for (; seen; seen &= seen - 1) {  // Each iteration clears the lowest bit.
    int member = __ffs(seen) - 1;
    logits[member] = row.penalized(logits[member], group * GROUP + member);
  }
  for (int end = 0; end < row.masked_ends(); end++) {
    unsigned member = row.end_ids[end] - group * GROUP;
    if (member < GROUP) logits[member] = saturate<float>(logits[member], -INFINITY);
  }
}
