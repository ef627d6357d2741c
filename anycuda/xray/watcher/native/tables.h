// The tables that Python fills and reads. tables.py declares the same fields, each 8
// bytes wide. Only Sector is the watcher's own.
#pragma once
#include "scheduler.h"

using i64 = long long;

// Kernels get made-up addresses: a region's number in the top 16 bits, and an offset
// from the middle of the rest. However far an index strays, its address still names the
// array that it strayed from.
constexpr int kRegionShift = 48;
constexpr u64 kRegionMiddle = 1ull << 47;
constexpr int kSamples = 8;
constexpr int kMaxIncidents = 256;

enum Action : i64 { kLoad, kStore, kAtomic, kLoop, kOther };
enum Space : i64 { kGlobal, kShared, kConstant };
enum Problem : i64 {
  kRace,
  kSameValue,
  kOutOfBounds,
  kLocalOverrun,
  kMisaligned,
  kUninitialized,
  kOtherBarrier,
  kSkippedBarrier,
  kReturnedEarly,
  kMissingLanes,
  kEndless,
  kDivisionByZero,
  kUnset,
  kExitedLanes,
  kOutsideMask,
  kOutsideRow,
  kUnfenced,
  kLongShift,
  kNotLanded,
  kAbsentLane,
  kNanToInteger,
};

// A place in the program. Sites are numbered from 1 in program order.
struct Site {
  Action action;
  i64 width, is_volatile;
  i64 compares;  // It is an atomicCAS, atomicMin or atomicMax.
  // It copies a struct that may have padding, which nothing ever writes.
  i64 is_mixed;
  i64 is_async;         // It is one side of an asynchronous copy.
  i64 is_matrix;        // It is part of an ldmatrix or an mma.
  i64 is_float;         // It is an atomic on a float.
  i64 is_unrolled;      // It is a loop whose iterations a compiler can count.
  i64 is_block_scoped;  // It is an atomicAdd_block or the like.
  i64 only_writes;      // It is an atomic store, which has no use for the old value.
  // It is volatile or atomic, and a branch depends on its value; and one in a loop.
  i64 is_tested, polls;
  // What a shuffle here reads from a lane that takes no part, or what a NaN becomes.
  u64 absent_value;
  // Lanes at the lowest order go first. Only a loop's differs from its number.
  i64 order;
  i64 first;                 // The first site inside a loop.
  i64 requests[2], cost[2];  // By space. The cost is in sectors or wavefronts.
  i64 events;                // Barriers passed, or recent iterations of a loop.
  i64 lanes;                 // How many threads have taken part in its global requests.
  u64 lowest, highest;       // The global addresses that it has reached.
};

// The arithmetic of a stretch of the program that has no branch in it.
struct Work {
  i64 loop;  // The site of the innermost loop around it that keeps lanes in step, or 0.
  i64 slots, flops;  // What it costs a warp, and a lane. These are for the estimate.
  // The times that lanes did it; and the lanes of their warps, at each such step.
  i64 active_lanes, all_lanes;
};

// 32 bytes of global memory. The pairs are for loads and for stores.
struct Sector {
  unsigned touched[2];  // A bit for each byte.
  unsigned block[2];    // The rest is for the estimate: see meter.h.
  unsigned warp, loaded_at;
  unsigned first_in_queue;
  float queue;
};

struct Region {
  Space space;
  i64 size;
  // The offset of its first byte: from a 256-byte boundary, or in the block's shared
  // memory.
  i64 phase;
  i64 argument;  // Where its bytes are: one of the watcher's arguments, or...
  i64 variable;  // ...one of the kernel's variables. The other is -1.
  // The position of its first byte in the shadow memory, or -1 if nothing can write it.
  i64 shadow;
  // How many bytes of the "unwritten" pattern prove that an element is unwritten.
  i64 poison_width;
  // These two are for the allocations of a whole program, which are the last regions,
  // in the order of their addresses. The program knows it by this address,
  i64 address;
  // and this argument has a flag for each byte that is unwritten, or is -1 if none is.
  i64 unwritten;
  char* memory;
  Sector* sectors;
  i64 bytes[2], cost[2];    // Distinct bytes, and sectors: of loads, and of stores.
  i64 atomics, contention;  // In all, and the most on one address.
  double new_sectors[2];  // For the estimate: what each sampled block was first to ask
                          // for.
};

// barrier: the site of the last one that the thread passed.
struct Access {
  i64 site, block, thread, barrier;
};
struct Incident {
  Problem problem;
  Access first, second;
  i64 region, offset, count;
  i64 between_warps;  // How many of the count had their two threads in different warps.
  // Of a race: a loop that had the two in different iterations, and whether they were
  // ever in the same one.
  i64 crossed_loop, in_one_iteration;
};

// One warp request, for the picture.
struct Sample {
  i64 lanes, block, warp, space, cost;
  u64 address[32];
};

// Where a NaN was first made. An `operation` is numbered from 1, or is -1 for an mma.
struct NaN {
  i64 operation;
  Access access;
  double operands[3];
};

enum TooLarge : i64 { kFits, kTooLong, kTouchesTooMuch };

struct Summary {
  i64 sites, works, regions, shadow_bytes, shared_bytes, block_budget, launch_budget;
  i64 snapshot_block, most_snapshots;
  i64 highest_first;  // The highest block runs first, and then the rest in order.
  TooLarge too_large;
  i64 incidents;
  // The global loads that the first thread to read shared memory had made by then, or
  // -1.
  i64 loads_ahead;
  i64 copies_ahead;
  i64 snapshots, tensor_flops;
  i64 longest_warp;   // The most requests that one warp made.
  i64 longest_block;  // The most of its budget that one block used.
  i64 handovers;      // Accesses to what another block wrote, but for atomics after
                      // atomics.
  NaN first_nan;
};

constexpr int kMostSampled = 48;
enum Count {
  kSlots,  // Instructions issued, the slow ones counting for several.
  kFlops,
  kTensorFlops,
  kWavefronts,  // Through the L1 and shared memory.
  kLoadLines,   // Requests to the L2, each for up to 128 bytes.
  kStoreLines,
  kAtomicLines,
  kLoadSectors,
  kStoreSectors,
  kNewLoadSectors,  // Those that the block had not touched.
  kNewStoreSectors,
  kCounts
};

// With no `sample`, the launch is an X-ray.
struct Estimate {
  i64 sample_size, sample[kMostSampled];
  i64 cut_at;         // The work after which a block is cut down to its first warp.
  i64 is_restricted;  // The kernel's pointers are __restrict__.
  i64 l1_lines;       // A warp's share of the L1.
  double slot_cycles, wavefront_cycles, l1_cycles, barrier_cycles;
  double shuffle_cycles, tensor_cycles;
  double slots_for_an_address, retry_wavefronts;
  // The rest are sums over the blocks that ran.
  i64 blocks;
  double counts[kCounts];
  double far_waits, cycles;        // Those of each block's slowest warp.
  double most_waits, most_cycles;  // The same for the longest block alone.
  double longest_queue[2];         // Of atomics: from one block, and from several.
};
