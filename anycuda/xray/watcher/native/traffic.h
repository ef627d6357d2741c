// Which bytes of each array a launch touches, and how many lanes share in its work.
#pragma once
#include "tables.h"

inline Sector& sector_at(Region* regions, u64 address) {
  u64 offset = address % (1ull << kRegionShift) - kRegionMiddle;
  return regions[address >> kRegionShift].sectors[offset / 32];
}

// Counts the bytes that no earlier access of this kind has touched.
MK_INLINE void count_bytes(Region* regions, u64 address, u64 size, Action action) {
  Region& region = regions[address >> kRegionShift];
  for (u64 end = address + size; address < end;) {
    u64 bytes = __builtin_elementwise_min(end - address, 32 - address % 32);
    unsigned bits = ((1ull << bytes) - 1) << address % 32;
    unsigned& touched = sector_at(regions, address).touched[action];
    region.bytes[action] += __builtin_popcount(bits & ~touched);
    touched |= bits;
    address += bytes;
  }
}

// Lanes do not stop at arithmetic, so a warp's steps are worked out. In one iteration
// of the loop around some work, the warp does it as often as the lane that does it
// most.
struct Steps {
  struct Tally {
    unsigned iteration, most;
    unsigned by_lane[32];
  };

  Tally* tallies;        // For each piece of work, and each warp.
  unsigned* iterations;  // For each site, and each warp. Site 0 is the whole block.
  unsigned clock;

  void block_starts() {
    clock++;
    for (int w = 0; w < 32; w++) {
      iterations[w] = clock;
    }
  }
  void iteration_starts(int loop, unsigned w) { iterations[32 * loop + w] = ++clock; }

  // Whether this lane makes its warp take another step.
  MK_INLINE bool is_new(int number, const Work& work, unsigned thread) {
    unsigned w = thread / 32;
    unsigned iteration =
        __builtin_elementwise_max(iterations[32 * work.loop + w], iterations[w]);
    Tally& tally = tallies[32 * number + w];
    if (tally.iteration != iteration) tally = {iteration};
    if (++tally.by_lane[thread % 32] <= tally.most) return false;
    tally.most++;
    return true;
  }
};
