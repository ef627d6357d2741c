// A block's chunk of one row, in shared memory: a line of the tile for each group of tokens.
//
// Warps fill the tile along its lines, so their loads are coalesced. Then one thread takes each line. A line has a
// spare word at its end, or those threads would all be in the same bank.
#pragma once
#include "fused_row.cuh"

constexpr int TILE_THREADS = 256, TILE_LOADS = 16;

extern __shared__ float tile[][GROUP + 1];

template <typename T>
__device__ void fill_tile(const Row<T>& row, int first_token, int chunk) {
    int end = min(first_token + chunk, row.vocab_size);
    for (unsigned place = threadIdx.x; place < chunk; place += TILE_LOADS * TILE_THREADS) {
        int tokens[TILE_LOADS];
        float scaled[TILE_LOADS];
#pragma unroll
        for (int i = 0; i < TILE_LOADS; i++) tokens[i] = first_token + place + i * TILE_THREADS;
        row.load_scaled(tokens, end, scaled);
#pragma unroll
        for (int i = 0; i < TILE_LOADS; i++) {
            int line = place / GROUP + i * (TILE_THREADS / GROUP);
            if (line < chunk / GROUP) tile[line][place % GROUP] = scaled[i];
        }
    }
}

// Penalties and minimum length, for one line. Few tokens are touched, so this visits only those.
template <typename T>
__device__ void adjust_line(const Row<T>& row, float* line, int group, unsigned seen) {
    for (; seen; seen &= seen - 1) {  // Each turn clears the lowest bit.
        int member = __ffs(seen) - 1;
        line[member] = row.penalized(line[member], group * GROUP + member);
    }
    for (int end = 0; end < row.held_back; end++) {
        unsigned member = row.end_ids[end] - group * GROUP;
        if (member < GROUP) line[member] = saturate<float>(line[member], -INFINITY);
    }
}
