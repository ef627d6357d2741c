// What a compiled kernel and the scheduler agree on.
//
// Each OS thread owns an arena, aligned to its own size: this context, then the block's
// shared memory, then a stack for each CUDA thread. Masking the stack pointer therefore
// finds the context, with no thread-local storage and no C library. arena.py and
// lowering.py hold the same offsets.
#pragma once

namespace mk {
using u64 = unsigned long long;

constexpr u64 kArenaBytes = 1ull << 28;
constexpr u64 kSharedOffset = 1ull << 19;
constexpr u64 kStacksOffset = 1ull << 20;

struct Index {
  unsigned x, y, z;
};

// Why a thread hands control back to the scheduler.
enum Wait : int {
  kBarrier,     // for the whole block
  kExchange,    // for the lanes of a mask, to swap values
  kSyncWarp,    // the same, and their memory accesses are ordered
  kActiveMask,  // for whichever lanes come this way
  kPause,       // for nobody: lets the other threads take a step
};

// What the lanes of one warp brought to their last exchange.
struct Exchange {
  u64 value[32];
  unsigned present[32];  // For each lane, the lanes that it met.
};

struct Context {
  Index thread_idx;
  Index block_idx;
  Index block_dim;
  Index grid_dim;
  unsigned thread;   // The running thread's rank in its block.
  unsigned arrived;  // How many threads came to the last barrier.
  unsigned agreed;   // How many of those said true.
  unsigned dynamic_shared_bytes;
  bool is_interleaved;  // The blocks take turns: see interleaving.h.
  unsigned first_lane;  // The lane that goes on first after its warp has met.
  Exchange warps[32];
};
}  // namespace mk
