// Runs a grid. Each OS thread takes blocks one at a time, and each CUDA thread of a
// block is a fiber that runs until it has to wait for others. The file that includes
// this one defines the Watcher: next to nothing for a plain run, the checks and
// counters for the X-ray.
#pragma once
#include "fiber.h"
#include "mk_context.h"
#include "printing.h"

#ifdef _WIN32
#define MK_EXPORT extern "C" __declspec(dllexport)
#else
#define MK_EXPORT extern "C" __attribute__((visibility("default")))
#endif
#define FOR_LANES(lane, lanes)                                                       \
  for (unsigned rest_ = (lanes), lane; rest_ && (lane = __builtin_ctz(rest_), true); \
       rest_ &= rest_ - 1)

using namespace mk;

enum Stop : u64 { kRunning, kFailed, kDeadlock, kWatcher, kSpinning };

// One for all OS threads. worker.py declares the same fields.
struct Launch {
  void (*entry)(void**);
  void** arguments;
  Index grid;
  Index block;
  u64 dynamic_shared_bytes;
  u64 stack_bytes;
  u64* printed;  // Records of calls to printf, which printing.py reads.
  u64 print_capacity;
  u64 print_words;
  u64 next_block;
  u64 stop;
  u64 stop_block;
  u64 stop_thread;
  u64 stop_line;
  const char* stop_text;
  char* scratch;  // The watcher's own memory.
  u64 scratch_bytes;
  void** watcher_arguments;
  char** variables;  // The addresses of the kernel's file-scope variables.
};

struct Thread {
  Fiber fiber;
  Index index;
  unsigned mask;
  u64 value;
  Wait reason;
};

// The lanes of a warp, by what they are doing. A live lane in none of the sets is held
// by the watcher.
struct Warp {
  unsigned live;
  unsigned fresh;  // Not started yet.
  unsigned ready;
  unsigned at_barrier;
  unsigned at_exchange;
};

// The order in which the threads of a block run.
struct ThreadOrder {
  bool backwards = false;  // Both the warps and their lanes.
  unsigned first_warp = 0;
  // A warp's turn is limited, because it may be spinning until another warp moves.
  int warp_turns = 1024;
};

template <class Watcher>
struct Scheduler {
  Context context;
  Launch* launch;
  Fiber home;
  u64 block;
  unsigned size;
  Warp warps[32];
  Thread threads[1024];
  Watcher watcher;

  // Only for code on a fiber.
  static MK_INLINE Scheduler& here() {
    return *(Scheduler*)((u64)__builtin_frame_address(0) & -kArenaBytes);
  }
  MK_INLINE Warp& warp() { return warps[context.thread / 32]; }
  MK_INLINE unsigned lane_bit() { return 1u << context.thread % 32; }
  MK_INLINE bool backwards() { return watcher.thread_order.backwards; }
  u64 blocks() { return (u64)launch->grid.x * launch->grid.y * launch->grid.z; }
  MK_INLINE bool stopped() { return __atomic_load_n(&launch->stop, __ATOMIC_RELAXED); }
  MK_INLINE void leave() { switch_fiber(&threads[context.thread].fiber, &home); }
  MK_INLINE void become(unsigned thread) {
    context.thread = thread;
    context.thread_idx = threads[thread].index;
  }

  void stop(Stop why, unsigned thread, int line = 0, const char* text = nullptr) {
    u64 running = kRunning;
    if (!__atomic_compare_exchange_n(&launch->stop, &running, why, false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
      return;
    launch->stop_block = block;
    launch->stop_thread = thread;
    launch->stop_line = line;
    launch->stop_text = text;
  }

  // A thread that ends hands its stack to the next lane, so a kernel that never waits
  // runs as a plain loop.
  template <bool kBackwards>
  static void fiber_main() {
    Scheduler& self = here();
    for (;;) {
      self.launch->entry(self.launch->arguments);
      Warp& warp = self.warp();
      unsigned next = kBackwards ? self.lane_bit() >> 1 : self.lane_bit() << 1;
      warp.live &= ~self.lane_bit();
      self.watcher.exited(self);
      if (!(warp.fresh & next)) self.leave();
      warp.fresh &= ~next;
      warp.ready &= ~next;
      self.become(self.context.thread + (kBackwards ? -1 : 1));
    }
  }

  MK_INLINE void wait(Wait reason, unsigned mask, u64 value) {
    Thread& thread = threads[context.thread];
    thread.reason = reason;
    thread.mask = mask | lane_bit();
    thread.value = value;
    if (!watcher.waits(*this, reason, mask)) return;
    if (reason == kBarrier) {
      warp().at_barrier |= lane_bit();
    } else if (reason == kPause) {
      warp().ready |= lane_bit();
    } else {
      warp().at_exchange |= lane_bit();
    }
    leave();
  }

  void print(const char* format, const u64* values, int count) {
    u64 bytes = 0;
    for_each_character(format, values, count, [&](char) { bytes++; });
    u64 words = 3 + count + (bytes + 7) / 8;
    u64 at = __atomic_fetch_add(&launch->print_words, words, __ATOMIC_RELAXED);
    if (at + words > launch->print_capacity) return;
    u64* record = launch->printed + at;
    record[0] = block;
    record[1] = count;
    for (int i = 0; i < count; i++)
      record[3 + i] = values[i];
    char* texts = (char*)(record + 3 + count);
    for_each_character(format, values, count, [&](char each) {
      if (texts < (char*)(record + words)) *texts++ = each;
    });
    __atomic_store_n(record + 2, words, __ATOMIC_RELEASE);  // The record is whole.
  }

  // Gives one turn to each lane that is ready.
  template <bool kBackwards>
  MK_INLINE void run_lanes(unsigned w) {
    Warp& warp = warps[w];
    for (unsigned due = warp.ready; due;) {
      unsigned lane = kBackwards ? 31 - __builtin_clz(due) : __builtin_ctz(due);
      unsigned rank = 32 * w + lane;
      Thread& thread = threads[rank];
      if (warp.fresh >> lane & 1) {
        char* top = (char*)this + kStacksOffset + (rank + 1) * launch->stack_bytes;
        thread.fiber = {top - kEntrySlack, nullptr, (void*)fiber_main<kBackwards>};
      }
      warp.fresh &= ~(1u << lane);
      warp.ready &= ~(1u << lane);
      become(rank);
      switch_fiber(&home, &thread.fiber);
      due &= kBackwards ? lane_bit() - 1 : ~1u << context.thread % 32;
    }
  }

  void release(unsigned w, unsigned lanes) {
    Exchange& exchange = context.warps[w];
    FOR_LANES(lane, lanes) {
      exchange.value[lane] = threads[32 * w + lane].value;
      exchange.present[lane] = lanes;
    }
    warps[w].at_exchange &= ~lanes;
    warps[w].ready |= lanes;
    watcher.lanes_met(*this, w, lanes);
  }

  // Completes each exchange whose lanes have all come or exited.
  bool finish_exchanges(unsigned w) {
    Warp& warp = warps[w];
    Thread* lanes = threads + 32 * w;
    unsigned before = warp.at_exchange;
    for (unsigned left = before; left;) {
      Thread& first = lanes[__builtin_ctz(left)];
      unsigned wanted = first.mask & warp.live;
      unsigned came = 0;
      FOR_LANES(lane, wanted & left) {
        Thread& other = lanes[lane];
        if (other.mask == first.mask && other.reason == first.reason)
          came |= 1u << lane;
      }
      if (came == wanted && first.reason != kActiveMask) release(w, came);
      left &= ~came;
    }
    return warp.at_exchange != before;
  }

  // __activemask() names no lanes, so it is answered last, when every lane that could
  // come has come.
  bool finish_active_mask(unsigned w) {
    Thread* lanes = threads + 32 * w;
    unsigned same_line = 0;
    u64 line = ~0ull;
    FOR_LANES(lane, warps[w].at_exchange) {
      if (lanes[lane].reason != kActiveMask || lanes[lane].value > line) continue;
      if (lanes[lane].value < line) {
        line = lanes[lane].value;
        same_line = 0;
      }
      same_line |= 1u << lane;
    }
    if (same_line) release(w, same_line);
    return same_line;
  }

  // Returns true if the warp could go on.
  bool run_warp(unsigned w) {
    for (int turn = 0; turn < watcher.thread_order.warp_turns; turn++) {
      if (backwards()) {
        run_lanes<true>(w);
      } else {
        run_lanes<false>(w);
      }
      if (stopped()) return false;
      bool moved = finish_exchanges(w) || watcher.release_lanes(*this, w);
      if (!moved && !warps[w].ready && !finish_active_mask(w)) return false;
    }
    return true;
  }

  void run_block() {
    unsigned count = (size + 31) / 32;
    for (unsigned w = 0; w < count; w++) {
      unsigned lanes = size - 32 * w >= 32 ? ~0u : (1u << size % 32) - 1;
      warps[w] = {lanes, lanes, lanes, 0, 0};
    }
    watcher.block_starts(*this);
    context.first_lane = backwards() ? 31 : 0;
    for (;;) {
      bool busy = false;
      for (unsigned i = 0; i < count && !stopped(); i++) {
        unsigned w = watcher.thread_order.first_warp + i;
        if (w >= count) w -= count;
        busy |= run_warp(backwards() ? count - 1 - w : w);
      }
      if (stopped()) return;
      if (busy) {
        watcher.warps_ran(*this);
        continue;
      }

      context.arrived = 0;
      context.agreed = 0;
      for (unsigned w = 0; w < count; w++) {
        if (warps[w].at_exchange) {
          unsigned thread = 32 * w + __builtin_ctz(warps[w].at_exchange);
          watcher.deadlock(*this, thread);
          return stop(kDeadlock, thread);
        }
        FOR_LANES(lane, warps[w].at_barrier) {
          context.arrived++;
          context.agreed += threads[32 * w + lane].value;
        }
      }
      if (!context.arrived) return watcher.block_ends(*this);
      watcher.barrier(*this);
      watcher.warps_ran(*this);
      for (unsigned w = 0; w < count; w++) {
        warps[w].ready = warps[w].at_barrier;
        warps[w].at_barrier = 0;
      }
    }
  }

  static Index unravel(u64 rank, Index shape) {
    return {unsigned(rank % shape.x), unsigned(rank / shape.x % shape.y),
            unsigned(rank / shape.x / shape.y)};
  }

  void run(Launch* given) {
    static_assert(sizeof *this <= kSharedOffset / 2,
                  "the scheduler must end well before shared memory starts");
    launch = given;
    Index grid = launch->grid;
    Index shape = launch->block;
    context.grid_dim = grid;
    context.block_dim = shape;
    context.dynamic_shared_bytes = launch->dynamic_shared_bytes;
    size = shape.x * shape.y * shape.z;
    for (unsigned rank = 0; rank < size; rank++)
      threads[rank].index = unravel(rank, shape);
    watcher.launch_starts(*this);
    // Blocks start in order, so one may wait for an earlier one, as single-pass scans
    // do.
    while (!stopped()) {
      u64 turn = __atomic_fetch_add(&launch->next_block, 1, __ATOMIC_RELAXED);
      block = watcher.block_for(*this, turn);
      if (block >= blocks()) break;
      context.block_idx = unravel(block, grid);
      run_block();
    }
  }
};

// The functions that worker.py and the kernel call.
#define MK_EXPORT_SCHEDULER(S)                                                   \
  MK_EXPORT void mk_run(Launch* launch, S* arena) {                              \
    arena->run(launch);                                                          \
  }                                                                              \
  MK_EXPORT void mk_wait(Wait reason, unsigned mask, u64 value) {                \
    S::here().wait(reason, mask, value);                                         \
  }                                                                              \
  MK_EXPORT void mk_print(const char* format, const u64* values, int count) {    \
    S::here().print(format, values, count);                                      \
  }                                                                              \
  MK_EXPORT void mk_fence(int for_all_blocks) {                                  \
    __atomic_thread_fence(__ATOMIC_SEQ_CST);                                     \
    S::here().watcher.fence(S::here(), for_all_blocks);                          \
  }                                                                              \
  MK_EXPORT void* mk_shared_pointer(unsigned address) {                          \
    return S::here().watcher.shared_pointer(S::here(), address);                 \
  }                                                                              \
  MK_EXPORT u64 mk_absent_lane() {                                               \
    return S::here().watcher.absent_lane(S::here());                             \
  }                                                                              \
  MK_EXPORT void mk_commit_copies() {                                            \
    S::here().watcher.commit_copies(S::here());                                  \
  }                                                                              \
  MK_EXPORT void mk_wait_for_copies(unsigned groups_left) {                      \
    S::here().watcher.wait_for_copies(S::here(), groups_left);                   \
  }                                                                              \
  MK_EXPORT void mk_multiplied(int flops, bool made_nan) {                       \
    S::here().watcher.multiplied(S::here(), flops, made_nan);                    \
  }                                                                              \
  MK_EXPORT void mk_fail(const char* condition, int line) {                      \
    S& self = S::here();                                                         \
    self.stop(kFailed, self.context.thread, line, condition);                    \
    self.leave();                                                                \
  }                                                                              \
  MK_EXPORT void mk_check_stack(u64 needed, int line) {                          \
    S& self = S::here();                                                         \
    u64 height = (u64)__builtin_frame_address(0) - (u64) & self - kStacksOffset; \
    if (height % self.launch->stack_bytes < needed)                              \
      mk_fail("a recursion crashed into the stack's end", line);                 \
  }
