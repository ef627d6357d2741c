// A run of a row's logits in a warp's registers, for the passes that weigh every token.
// A lane has N of them, 32 apart, so the loads coalesce and each is one group.
#pragma once
#include "adjusted_row.cuh"

template <typename T, int N>
struct Piece {
  int first;  // The warp's first token.
  T stored[N];
  float logits[N];

  __device__ int token(int i) const { return first + threadIdx.x % 32 + GROUP * i; }

  // A lane asks for all of its logits at once, and may do other work while they travel.
  __device__ Piece(const Row<T>& row, int first) : first(first) {
    const T* mine = row.logits + token(0);
    int left = row.vocab_size - token(0);
    if (first + GROUP * N <= row.vocab_size) {
#pragma unroll
      for (int i = 0; i < N; i++) {
        stored[i] = mine[GROUP * i];
      }
    } else {
#pragma unroll
      for (int i = 0; i < N; i++) {
        stored[i] = GROUP * i < left ? mine[GROUP * i] : T(-INFINITY);
      }
    }
  }

  // Lane i gets the `seen` of the piece's group i, which `group_maxima` wrote.
  __device__ unsigned load_seen(const Row<T>& row) const {
    int lane = threadIdx.x % 32;
    int group = first / GROUP + lane;
    return lane < N && group < row.group_count ? row.groups[group].seen : 0;
  }

  // Fills `logits`.
  __device__ void adjust(const Row<T>& row, unsigned seen) {
    int lane = threadIdx.x % 32;
    row.scale(stored, [&](int i) { return token(i); }, logits);
    if (unsigned groups_seen = __ballot_sync(FULL_MASK, seen)) {
#pragma unroll
      for (int i = 0; i < N; i++) {
        if (!(groups_seen >> i & 1)) continue;
        bool is_seen = __shfl_sync(FULL_MASK, seen, i) >> lane & 1;
        if (is_seen) logits[i] = row.penalized(logits[i], token(i));
      }
    }
#pragma unroll 1
    for (int end = 0; end < row.masked_ends(); end++) {
      unsigned place = row.end_ids[end] - first;
      if (place >= GROUP * N) continue;
#pragma unroll
      for (int i = 0; i < N; i++) {
        if (place == GROUP * i + lane)
          logits[i] = saturate<float>(logits[i], -INFINITY);
      }
    }
  }
};
