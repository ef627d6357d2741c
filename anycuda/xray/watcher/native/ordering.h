// Which accesses are certain to come before which. A clock ticks at every
// synchronisation, and an access comes before the running thread's next one if
// something that joins the two threads has ticked since.
#pragma once
#include "tables.h"

struct Touch {
  unsigned time;  // 0: there was none.
  unsigned block : 22, thread : 10;
  unsigned short site, barrier;
};

// What a block has told the others, by a fence and then an atomic or a volatile store.
struct Published {
  unsigned first_fence;
  unsigned until;  // Its latest fence that such a signal followed.
  unsigned since;  // Its `heard_since` at the latest signal.
};

struct Ordering {
  // A shuffle or a vote proves that the other lanes' reads are over. Only __syncwarp
  // also publishes their writes.
  enum Level { kReads, kWrites };

  unsigned clock, block, block_start, last_barrier, block_acquired;
  unsigned whole_warp[2][32];
  unsigned lane_to_lane[2][1024][32];
  unsigned fenced[1024], acquired[1024];
  Published* published;  // For each block.
  unsigned block_fenced;
  // When the earliest block started that this one has heard from, directly or through
  // others. It is taken to have heard from all that started after that.
  unsigned heard_since;
  bool fenced_after_acquiring;  // Some thread of this block has.

  void start_block(unsigned number) {
    block = number;
    block_start = last_barrier = heard_since = ++clock;
    block_fenced = 0;
    block_acquired = 0;
    fenced_after_acquiring = false;
  }
  void fence(unsigned thread, bool for_all_blocks) {
    fenced[thread] = ++clock;
    if (!for_all_blocks) return;
    block_fenced = clock;
    if (!published[block].first_fence) published[block].first_fence = clock;
    fenced_after_acquiring |= acquired[thread] > block_start || block_acquired;
  }
  // The thread has seen another's atomic, and so, as in the "last block done" idiom,
  // all that was fenced before it.
  void acquire(unsigned thread) { acquired[thread] = ++clock; }
  void signal() {
    published[block].until = block_fenced;
    published[block].since = heard_since;
  }
  void hear(const Touch& signal) {
    heard_since = __builtin_elementwise_min(heard_since, published[signal.block].since);
  }

  void barrier(unsigned threads) {
    last_barrier = ++clock;
    for (unsigned thread = 0; thread < threads; thread++) {
      if (acquired[thread] > block_start && acquired[thread] > block_acquired) {
        block_acquired = acquired[thread];
      }
    }
  }

  void meet(unsigned warp, unsigned lanes, bool whole, bool orders_writes) {
    clock++;
    unsigned latest = 0;
    FOR_LANES(lane, lanes) {
      latest = __builtin_elementwise_max(latest, acquired[32 * warp + lane]);
    }
    FOR_LANES(lane, lanes) acquired[32 * warp + lane] = latest;
    for (int level = kReads; level <= orders_writes; level++) {
      if (whole) {
        whole_warp[level][warp] = clock;
        continue;
      }
      // What any of the lanes knew of the others, all of them now know.
      unsigned known[32] = {};
      auto* rows = lane_to_lane[level] + 32 * warp;
      FOR_LANES(lane, lanes) {
        for (int other = 0; other < 32; other++) {
          known[other] = __builtin_elementwise_max(known[other], rows[lane][other]);
        }
      }
      FOR_LANES(lane, lanes) known[lane] = clock;
      FOR_LANES(lane, lanes) __builtin_memcpy(rows[lane], known, sizeof known);
    }
  }

  bool is_another_blocks(const Touch& touch) const {
    return touch.time && touch.time < block_start;
  }

  // Whether a fence that reaches the load's thread came before the store.
  bool has_fenced(const Touch& store, const Touch& load) const {
    if (store.block == load.block) return fenced[store.thread] > block_start;
    unsigned first_fence = published[store.block].first_fence;
    return first_fence && first_fence <= store.time;
  }

  // 0 if the touch comes before what the thread does now. Otherwise how far apart the
  // two threads are: 1 in one warp, 2 in one block, 3 in different blocks.
  MK_INLINE int distance(const Touch& old, unsigned thread, Level level,
                         Space space) const {
    if (!old.time) return 0;
    if (old.time < block_start) {
      if (space == kShared) return 0;
      unsigned seen =
          acquired[thread] > block_start ? acquired[thread] : block_acquired;
      bool is_published = old.time < published[old.block].until;
      return is_published && seen && old.time >= heard_since ? 0 : 3;
    }
    if (old.time < last_barrier || old.thread == thread) return 0;
    if (old.time < fenced[old.thread] && old.time < acquired[thread]) return 0;
    if (old.thread / 32 != thread / 32) return 2;
    if (old.time < whole_warp[level][thread / 32]) return 0;
    if (old.time < lane_to_lane[level][thread][old.thread % 32]) return 0;
    return 1;
  }
};
