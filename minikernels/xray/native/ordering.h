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

struct Ordering {
  // A shuffle or a vote proves that the other lanes' reads are over. Only __syncwarp
  // also publishes their writes.
  enum Level { kReads, kWrites };

  unsigned clock, block, block_start, last_barrier, block_acquired;
  unsigned whole_warp[2][32];
  unsigned lane_to_lane[2][1024][32];
  unsigned fenced[1024], acquired[1024];
  unsigned* block_fenced;
  bool fenced_after_acquiring;  // Some thread of this block has.

  void start_block(unsigned number) {
    block = number;
    block_start = last_barrier = ++clock;
    block_acquired = 0;
    fenced_after_acquiring = false;
  }
  void fence(unsigned thread, bool for_all_blocks) {
    fenced[thread] = ++clock;
    if (!for_all_blocks) return;
    block_fenced[block] = clock;
    fenced_after_acquiring |= acquired[thread] > block_start || block_acquired;
  }
  // The thread has seen another's atomic, and so, as in the "last block done" idiom,
  // all that was fenced before it.
  void acquire(unsigned thread) { acquired[thread] = ++clock; }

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

  bool has_fenced(const Touch& touch) const {
    if (touch.block == block) return fenced[touch.thread] > block_start;
    return block_fenced[touch.block];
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
      return old.time < block_fenced[old.block] && seen ? 0 : 3;
    }
    if (old.time < last_barrier || old.thread == thread) return 0;
    if (old.time < fenced[old.thread] && old.time < acquired[thread]) return 0;
    if (old.thread / 32 != thread / 32) return 2;
    if (old.time < whole_warp[level][thread / 32]) return 0;
    if (old.time < lane_to_lane[level][thread][old.thread % 32]) return 0;
    return 1;
  }
};
