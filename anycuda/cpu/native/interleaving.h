// Makes several blocks take turns on one OS thread, in an order that a seed decides.
// Each resident block has an arena and a scheduler, as it would on a core of its own.
// A step is an atomic, a volatile access, a fence, or one pass over a block's warps.
//
// In each round the blocks go by falling priority.
//   Seed 0: a later block has the higher priority, and a turn is one step.
//   Seed 1: the same, with long turns, and each write starts a new round. So later
//           blocks run ahead, and see all that an earlier one has half done.
//   Others: the priorities, the length of a turn and the order of threads are random.
//           With an odd seed a block gets a new priority after each turn, so the last
//           to start need not be the last to finish.
#pragma once
#include "scheduler.h"

// SplitMix64's last step. Different numbers give different results.
inline u64 scrambled(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// The place of one block.
struct Resident {
  Fiber paused;
  bool is_done;  // No block is left for it.
  u64 priority;
  u64 polls;  // Its accesses that changed nothing, since the launch last made progress.
};

struct Interleaving {
  static constexpr int kMostResidents = 8;  // As in worker.py.
  // Blocks that spin waste long turns. So after this many steps all turns are short,
  // and no block can starve another.
  static constexpr u64 kLongTurnsUntil = 1 << 20;
  static constexpr u64 kEndlessPolls = 1 << 22;

  u64 seed;
  u64 turn_steps;
  bool writes_restart;  // A write starts a new round.
  int count;
  Resident residents[kMostResidents] = {};
  Fiber home;
  u64 steps = 0;
  u64 turn_ends = 0;
  bool restarts = true;

  Interleaving(u64 seed, int count, unsigned threads) : seed(seed), count(count) {
    u64 random = scrambled(seed);
    if (seed == 0) {
      turn_steps = 1;
      writes_restart = false;
    } else if (seed == 1) {
      turn_steps = 64 + 4 * threads;  // Enough for each thread to act on a flag.
      writes_restart = true;
    } else {
      turn_steps = 1 << random % 10;
      writes_restart = random >> 63;
    }
  }

  // The highest block starts first, and the rest in order. So the earliest unfinished
  // block is always resident, and any other may wait for it.
  static u64 block_for(u64 turn, u64 blocks) {
    if (turn >= blocks) return turn;
    return turn == 0 ? blocks - 1 : turn - 1;
  }

  u64 priority(u64 block) const {
    return seed < 2 ? block : scrambled(scrambled(seed) + block);
  }

  ThreadOrder thread_order(u64 block, unsigned warps) const {
    if (seed < 2) return {.backwards = true, .warp_turns = seed == 0 ? 1 : 8};
    u64 random = priority(block);
    return {.backwards = bool(random & 1),
            .first_warp = unsigned(random >> 1) % warps,
            .warp_turns = 1 << (random >> 6) % 4};
  }

  // The resident with the highest priority up to `limit`, or null.
  Resident* first_up_to(u64 limit) {
    Resident* first = nullptr;
    for (Resident* each = residents; each < residents + count; each++) {
      if (each->is_done || each->priority > limit) continue;
      if (!first || each->priority > first->priority) first = each;
    }
    return first;
  }

  void run(const Launch& launch) {
    // Each takes its first block, and then waits.
    for (int i = 0; i < count; i++) {
      switch_fiber(&home, &residents[i].paused);
    }
    u64 limit = ~0ull;
    while (!launch.stop) {
      Resident* next = first_up_to(restarts ? ~0ull : limit);
      if (!next) next = first_up_to(~0ull);
      if (!next) return;
      limit = next->priority - 1;
      restarts = false;
      turn_ends = steps + (steps < kLongTurnsUntil ? turn_steps : 1);
      if (seed > 1 && seed % 2) next->priority = scrambled(next->priority);
      switch_fiber(&home, &next->paused);
    }
  }

  // The rest is called by the block whose turn it is.
  __attribute__((noinline)) void end_turn(Resident& self) {
    switch_fiber(&self.paused, &home);
  }

  void step(Resident& self) {
    if (++steps >= turn_ends || restarts) end_turn(self);
  }

  // A block has ended, or an atomic or a volatile access has changed memory.
  void progress(bool other_blocks_see_it) {
    for (Resident& each : residents) {
      each.polls = 0;
    }
    if (other_blocks_see_it && writes_restart && steps < kLongTurnsUntil) {
      restarts = true;
    }
  }

  // Counts a poll, and tells whether every block has long done nothing else.
  bool polls_for_ever(Resident& self) {
    if (++self.polls < kEndlessPolls) return false;
    for (int i = 0; i < count; i++) {
      if (!residents[i].is_done && residents[i].polls < kEndlessPolls) return false;
    }
    return true;
  }
};
