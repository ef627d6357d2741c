// What the estimate counts in a block. The X-ray's own counters take the source as it
// is written. These take it as a compiler would leave it, and follow it through the L1.
#pragma once
#include "cost.h"
#include "traffic.h"

// The loads that a compiler puts in flight before a thread waits for the first.
constexpr int kLoadsInFlight = 16;
// The latest loads, whose values are taken to be still in registers.
constexpr int kRegisters = 32;
// Atomics on this many neighbouring bytes stand in one queue.
constexpr u64 kQueueBytes = 1024;

// How long a warp has run: its waits for the L2 or DRAM, and all else in cycles.
struct Clock {
  double far_waits, cycles;
  double roughly() const { return 600 * far_waits + cycles; }
};

struct MeteredWarp {
  Clock clock;
  int loads;      // In flight,
  bool has_miss;  // and whether any of them missed the L1.
  bool has_copy;
  unsigned lines_fetched;
  u64 held[kRegisters];
  unsigned next_register;
};

struct Meter {
  Estimate* out;
  Region* regions;
  MeteredWarp warps[32];
  unsigned block, warp_count;
  // Once a long block is cut down to its first warp, that warp counts for them all, in
  // the proportion that held until then.
  bool is_cut;
  double by_all[kCounts], by_first[kCounts];

  void block_starts(unsigned count) {
    block = ++out->blocks;
    warp_count = count;
    is_cut = false;
    __builtin_memset(warps, 0, sizeof warps);
    __builtin_memset(by_all, 0, sizeof by_all);
    __builtin_memset(by_first, 0, sizeof by_first);
  }

  double weight(Count count) const {
    if (!is_cut) return 1;
    return by_first[count] ? by_all[count] / by_first[count] : warp_count;
  }
  MK_INLINE void add(unsigned w, Count count, double amount) {
    out->counts[count] += amount * weight(count);
    if (is_cut) return;
    by_all[count] += amount;
    if (w == 0) by_first[count] += amount;
  }

  void issue(unsigned w, double slots) {
    add(w, kSlots, slots);
    warps[w].clock.cycles += out->slot_cycles * slots;
  }
  void pass_through_l1(unsigned w, double wavefronts) {
    add(w, kWavefronts, wavefronts);
    warps[w].clock.cycles += out->wavefront_cycles * wavefronts;
  }

  void wait_for_loads(unsigned w) {
    MeteredWarp& warp = warps[w];
    if (warp.has_miss) {
      warp.clock.far_waits++;
    } else if (warp.loads) {
      warp.clock.cycles += out->l1_cycles;
    }
    warp.loads = 0;
    warp.has_miss = false;
  }
  // A thread that leaves some copies on their way has started these early enough.
  void wait_for_copies(unsigned w, unsigned groups_left) {
    if (warps[w].has_copy && !groups_left) warps[w].clock.far_waits++;
    warps[w].has_copy = false;
  }
  void shuffle(unsigned w) {
    wait_for_loads(w);
    issue(w, 1);
    add(w, kWavefronts, 1);
    warps[w].clock.cycles += out->shuffle_cycles;
  }
  void multiply(unsigned w, int flops) {
    wait_for_loads(w);
    add(w, kTensorFlops, flops);
    warps[w].clock.cycles += flops * out->tensor_cycles;
  }

  Clock slowest() {
    Clock latest = {};
    for (unsigned w = 0; w < warp_count; w++) {
      wait_for_loads(w);
      if (warps[w].clock.roughly() > latest.roughly()) latest = warps[w].clock;
    }
    return latest;
  }
  void barrier() {
    Clock latest = slowest();
    latest.cycles += out->barrier_cycles;
    for (unsigned w = 0; w < (is_cut ? 1 : warp_count); w++) {
      warps[w].clock = latest;
      __builtin_memset(warps[w].held, 0, sizeof warps[w].held);
      issue(w, 1);
    }
  }
  void block_ends() {
    Clock latest = slowest();
    out->far_waits += latest.far_waits;
    out->cycles += latest.cycles;
    if (latest.roughly() > Clock{out->most_waits, out->most_cycles}.roughly()) {
      out->most_waits = latest.far_waits;
      out->most_cycles = latest.cycles;
    }
  }

  // Whether a load finds its values in registers. A compiler merges neighbouring loads
  // from shared memory into one of 16 bytes, so those count as held too.
  bool is_held(unsigned w, Space space, const u64* address, unsigned lanes) {
    u64 hash = lanes;
    FOR_LANES(lane, lanes) {
      hash = hash * 0x9E3779B97F4A7C15 + (address[lane] >> (space == kShared ? 4 : 0));
    }
    MeteredWarp& warp = warps[w];
    for (u64 held : warp.held) {
      if (held == hash) return true;
    }
    warp.held[warp.next_register++ % kRegisters] = hash;
    return false;
  }

  void request(unsigned w, const Site& site, Space space, const u64* address,
               unsigned lanes) {
    bool is_load = site.action == kLoad;
    if (is_load && !site.is_volatile && is_held(w, space, address, lanes)) return;
    MeteredWarp& warp = warps[w];
    issue(w, space == kShared ? 1 : out->slots_for_an_address);
    if (space == kShared && site.action == kAtomic) {
      shared_atomic(w, site, address, lanes);
    } else if (space == kShared) {
      pass_through_l1(w, wavefronts(address, lanes, site));
    } else {
      global(w, site, address, lanes);
    }

    if (is_load && !site.is_async) {
      if (++warp.loads == kLoadsInFlight) wait_for_loads(w);
    } else if (!is_load && space == kGlobal && !out->is_restricted) {
      // It may change what any other pointer points to, so no load can move past it.
      wait_for_loads(w);
      __builtin_memset(warp.held, 0, sizeof warp.held);
      if (site.action == kStore) is_held(w, space, address, lanes);
    }
  }

  // The most lanes that want one address, among those whose address >> shift is `key`.
  static int most_alike(const u64* address, unsigned lanes, int shift, u64 key) {
    int most = 0;
    FOR_LANES(lane, lanes) {
      if (address[lane] >> shift != key) continue;
      int alike = 0;
      FOR_LANES(other, lanes) alike += address[other] == address[lane];
      most = __builtin_elementwise_max(most, alike);
    }
    return most;
  }

  // For floats it is a loop of compare-and-swap, which each clash sends round again.
  void shared_atomic(unsigned w, const Site& site, const u64* address, unsigned lanes) {
    u64 region = address[__builtin_ctz(lanes)] >> kRegionShift;
    int clashes = most_alike(address, lanes, kRegionShift, region) - 1;
    int banks = wavefronts(address, lanes, site);
    wait_for_loads(w);
    if (site.is_float) {
      pass_through_l1(w, 3 * banks + out->retry_wavefronts * clashes);
    } else {
      pass_through_l1(w, banks + clashes);
    }
  }

  void global(unsigned w, const Site& site, const u64* address, unsigned lanes) {
    u64 found[32];
    int lines = distinct(address, lanes, 7, found);
    pass_through_l1(w, lines);
    if (site.action == kAtomic) {
      add(w, kAtomicLines, lines);
      for (int i = 0; i < lines; i++) {
        queue(found[i] << 7, site, most_alike(address, lanes, 7, found[i]));
      }
    }

    bool is_load = site.action == kLoad;
    u64 to_l2[32];
    int sectors = 0;
    int count = distinct(address, lanes, 5, found);
    for (int i = 0; i < count; i++) {
      Sector& sector = sector_at(regions, found[i] << 5);
      bool is_new = sector.block[!is_load] != block;
      sector.block[!is_load] = block;
      if (is_new) {
        Count kind = is_load ? kNewLoadSectors : kNewStoreSectors;
        regions[found[i] >> (kRegionShift - 5)].new_sectors[!is_load] += weight(kind);
        add(w, kind, 1);
      }
      // A store always goes on to the L2.
      if (!is_load || !stays_in_l1(w, sector) || is_new) to_l2[sectors++] = found[i];
    }
    if (!sectors || site.action == kAtomic) return;
    lines = distinct(to_l2, ~0u >> (32 - sectors), 2, found);
    add(w, is_load ? kLoadLines : kStoreLines, lines);
    add(w, is_load ? kLoadSectors : kStoreSectors, sectors);
    if (!is_load) return;
    warps[w].lines_fetched += lines;
    (site.is_async ? warps[w].has_copy : warps[w].has_miss) = true;
  }

  // A sector is pushed out once its warp has fetched its whole share of the L1 again.
  // Two warps that want one sector are taken to want it at about the same time.
  bool stays_in_l1(unsigned w, Sector& sector) {
    unsigned now = warps[w].lines_fetched;
    bool stays = sector.warp != w || now - sector.loaded_at < out->l1_lines;
    sector.warp = w;
    sector.loaded_at = now;
    return stays;
  }

  // A queue in which several sampled blocks stand is taken to hold the others too.
  void queue(u64 address, const Site& site, int turns) {
    Sector& first = sector_at(regions, address & -kQueueBytes);
    first.queue += turns * (site.is_float ? 2 : 1) * weight(kAtomicLines);
    if (!first.first_in_queue) first.first_in_queue = block;
    double& longest = out->longest_queue[first.first_in_queue != block];
    if (first.queue > longest) longest = first.queue;
  }
};
