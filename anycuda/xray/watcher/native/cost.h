// What one warp request costs. The rules are those that match Nsight Compute's counters
// on an H100.
#pragma once
#include "tables.h"

// Collects the different values of address >> shift among the lanes.
inline int distinct(const u64* address, unsigned lanes, int shift, u64* found) {
  int count = 0;
  FOR_LANES(lane, lanes) {
    u64 value = address[lane] >> shift;
    int at = count;
    while (at && found[at - 1] != value) {
      at--;
    }
    if (!at) found[count++] = value;
  }
  return count;
}

inline bool neighbours_agree(const u64* address, unsigned lanes, int flip) {
  FOR_LANES(lane, lanes) {
    unsigned neighbour = lane ^ flip;
    bool is_active = (lanes >> neighbour) & 1;
    if (is_active && address[lane] != address[neighbour]) return false;
  }
  return true;
}

// Each of the 32 banks serves one word in a wavefront. Accesses of 8 and 16 bytes go by
// half and quarter warps, or by groups twice that size if it is a load and neighbouring
// lanes want the same address. An ldmatrix always goes by quarters.
inline int wavefronts(const u64* address, unsigned lanes, const Site& site) {
  int group = site.width > 4 ? 128 / site.width : 32;
  if (site.width > 4 && site.action == kLoad && !site.is_matrix &&
      (neighbours_agree(address, lanes, 1) || neighbours_agree(address, lanes, 2))) {
    group *= 2;
  }
  int total = 0;
  for (int first = 0; first < 32; first += group) {
    unsigned in_group = (~0u >> (32 - group)) << first;
    u64 words[32];
    int count = distinct(address, lanes & in_group, 2, words);
    unsigned char depth[32] = {};
    int deepest = 0;
    for (int i = 0; i < count; i++) {
      int bank = words[i] % 32;
      depth[bank]++;
      if (depth[bank] > deepest) deepest = depth[bank];
    }
    total += deepest;
  }
  return total;
}
