// The third pass over a row so flat that top-p keeps tokens in nearly every group.
#pragma once
#include "draw.cuh"
#include "piece.cuh"

// A warp takes a piece of the row at a time, and a lane this many of its tokens.
constexpr int PER_LANE = 8;
constexpr int PIECE = 32 * PER_LANE;

// Adds the tokens before `cutoff_bin` to `kept_by_segment`, and lists those in it. All
// of the row's blocks share the work. `take_slots(n)` gives the first of n places in
// the list.
template <typename T, typename TakeSlots>
__device__ void read_flat_row(const Row<T>& row, float largest, int cutoff_bin,
                              Token* list, TakeSlots take_slots) {
  int lane = threadIdx.x % 32;
  int warp = threadIdx.x / 32 * gridDim.x + blockIdx.x;
  int stride = gridDim.x * SELECT_WARPS * PIECE;
  for (int first = warp * PIECE; first < row.vocab_size; first += stride) {
    Piece<T, PER_LANE> piece(row, first);
    piece.adjust(row, piece.load_seen(row));
    // A token's bin, before `bin_of` rounds it down.
    auto distance = [&](int i) { return (largest - piece.logits[i]) * BINS_PER_UNIT; };
    unsigned listed = 0;  // A bit for each of this lane's tokens.
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
      if (distance(i) >= cutoff_bin && distance(i) < cutoff_bin + 1) listed |= 1u << i;
    }
    // One atomic for the warp, whose answer travels while the weights are added up.
    int through_mine = warp_scan(__popc(listed));
    int slot = lane == 31 ? take_slots(through_mine) : 0;

    u64 kept = 0;
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
      // As `weight_after`, with one choice in place of two.
      float share = expf(piece.logits[i] - largest);
      bool is_kept = distance(i) < cutoff_bin && share >= row.min_p;
      kept += u64(share * (is_kept ? WEIGHT_OF_LARGEST : 0.0f));
    }
    kept = warp_sum(kept);
    if (lane == 0) shared_atomic_add(&kept_by_segment[first / SEGMENT], kept);

    Token* next =
        list + __shfl_sync(FULL_MASK, slot, 31) + through_mine - __popc(listed);
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) {
      if (listed >> i & 1) *next++ = {piece.logits[i], piece.token(i)};
    }
  }
  __syncthreads();
}
