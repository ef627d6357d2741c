// The scheduler with nobody watching. Its blocks run freely, or take turns.
#include "interleaving.h"

struct Unwatched {
  using S = Scheduler<Unwatched>;

  ThreadOrder thread_order;
  Interleaving* interleaving;  // Null unless the blocks take turns.
  Resident* resident;
  // The word that an atomic or a volatile access is about to touch, and what it holds.
  const u64* word;
  u64 before;

  void launch_starts(S& s) {
    thread_order = {};
    interleaving = (Interleaving*)s.launch->scratch;
    s.context.is_interleaved = interleaving;
  }
  u64 block_for(S& s, u64 turn) {
    return interleaving ? Interleaving::block_for(turn, s.blocks()) : turn;
  }
  void block_starts(S& s) {
    if (!interleaving) return;
    thread_order = interleaving->thread_order(s.block, (s.size + 31) / 32);
    resident->priority = interleaving->priority(s.block);
    interleaving->end_turn(*resident);
  }
  void block_ends(S&) {
    if (interleaving) interleaving->progress(true);
  }
  void warps_ran(S&) {
    if (interleaving) interleaving->step(*resident);
  }
  void fence(S& s, bool) {
    if (interleaving) step(s, false);
  }

  void before_access(u64 address) {
    word = (const u64*)(address & -8);
    before = *word;
  }
  void after_access(S& s) { step(s, *word != before); }

  // Lets other blocks move, and then the other threads of this one.
  __attribute__((noinline)) void step(S& s, bool wrote) {
    if (wrote) {
      bool is_global = (u64)word - (u64)&s >= kArenaBytes;
      interleaving->progress(is_global);
    } else if (interleaving->polls_for_ever(*resident)) {
      s.stop(kSpinning, s.context.thread);
    }
    interleaving->step(*resident);
    s.wait(kPause, 0, 0);
  }

  void exited(S&) {}
  void barrier(S&) {}
  void deadlock(S&, unsigned) {}
  void lanes_met(S&, unsigned, unsigned) {}
  void commit_copies(S&) {}
  void wait_for_copies(S&, unsigned) {}
  void multiplied(S&, int, bool) {}
  u64 absent_lane(S&) { return 0; }
  void* shared_pointer(S& s, unsigned address) {
    return (char*)&s + kSharedOffset + address;
  }
  bool waits(S&, Wait, unsigned) { return true; }
  bool release_lanes(S&, unsigned) { return false; }
};

using S = Unwatched::S;
MK_EXPORT_SCHEDULER(S)

// Only an interleaved launch calls these, from mk_atomics.h.
MK_EXPORT void mk_before_access(u64 address) {
  S::here().watcher.before_access(address);
}
MK_EXPORT void mk_after_access() {
  S::here().watcher.after_access(S::here());
}

static void resident_main() {
  S& self = S::here();
  self.run(self.launch);
  self.watcher.resident->is_done = true;
  self.watcher.interleaving->end_turn(*self.watcher.resident);
}

// Runs a grid in these arenas, which take turns on the calling OS thread.
MK_EXPORT void mk_interleave(Launch* launch, S** arenas, int count, u64 seed) {
  static_assert(sizeof(S) <= kSharedOffset / 4, "a resident's stack needs room");
  Index shape = launch->block;
  Interleaving interleaving(seed, count, shape.x * shape.y * shape.z);
  launch->scratch = (char*)&interleaving;
  for (int i = 0; i < count; i++) {
    // The scheduler's own stack is at the end of its part of the arena.
    char* top = (char*)arenas[i] + kSharedOffset / 2;
    Resident& resident = interleaving.residents[i];
    resident.paused = {top - kEntrySlack, nullptr, (void*)resident_main};
    arenas[i]->launch = launch;
    arenas[i]->watcher.resident = &resident;
  }
  interleaving.run(*launch);
}
