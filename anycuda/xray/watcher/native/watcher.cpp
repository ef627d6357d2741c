// The X-ray's scheduler. A lane stops at each access to global or shared memory and at
// the end of each loop, and the lanes that are earliest in the program go on together.
// That keeps a warp in step, and makes them one request.
#include "copies.h"
#include "iterations.h"
#include "meter.h"

constexpr unsigned short kUnwritten = 0x7FB5;  // As in memory.py.
// Stopping a lane takes about this many iterations of a bare loop.
constexpr int kStepCost = 16;
// A loop of fewer iterations than this, for each thread, is only large.
constexpr int kEndlessIterations = 1024;
// How many times a race is traced to the iterations of a loop.
constexpr int kTracedRaces = 256;
// A real address that is this far from a program's allocations is in none of them.
constexpr i64 kAllocationReach = 1ll << 36;

struct Lane {
  int site, barrier, returned_at;
  Space space;
  bool polling;  // It has used a lock, a flag or a volatile in this iteration.
  // The shadow positions of its latest stores since the last barrier, plus one.
  u64 stored[4];
};

struct Xray {
  using S = Scheduler<Xray>;

  static constexpr ThreadOrder thread_order{};

  Summary* summary;
  Site* sites;
  Region* regions;
  i64 first_allocation;  // The number of the first region that has a real address.
  Incident* incidents;
  Sample* samples;
  Work* works;
  int* snapshot_sites;
  char* snapshots;
  Ordering* order;
  Shadow shadow;
  Copies* copies;
  Steps steps;
  Iterations* iterations;
  Meter* meter;  // Null unless this is an estimate.
  unsigned last_warp;
  i64 warp_requests[32];
  Lane lanes[1024];
  u64 address[1024];
  int global_loads[1024];
  unsigned held[32], spinning[32], gone[32];
  i64 block_work, launch_work;
  i64 shared_used;  // Shared memory from here on still holds the unwritten pattern.
  // Of the block's budget; and whether it has since reached new memory.
  bool second_half, advanced;
  alignas(256) char nowhere[4096];  // What a stray access touches instead.

  // A store that clashed with another, until it is known whether it wrote the same
  // value.
  struct {
    char* memory;
    int size;
    char before[64];
    Touch write, other, store;
    i64 region, offset;
  } doubt;

  Access now(S& s, unsigned thread, int site) {
    return {site, (i64)s.block, thread, lanes[thread].barrier};
  }
  static Access then(const Touch& touch) {
    return {touch.site, touch.block, touch.thread, touch.barrier};
  }

  // Returns the incident that this counts towards, if it is kept.
  Incident* report(Problem problem, Access first, Access second = {}, i64 region = 0,
                   i64 offset = 0) {
    // The warps that were cut no longer fill shared memory for the one that goes on.
    if (meter && meter->is_cut) return nullptr;
    bool between_warps =
        first.block != second.block || first.thread / 32 != second.thread / 32;
    for (Incident* old = incidents; old < incidents + summary->incidents; old++) {
      if (old->problem == problem && old->first.site == first.site &&
          old->second.site == second.site) {
        old->count++;
        old->between_warps += between_warps;
        return old;
      }
    }
    if (summary->incidents == kMaxIncidents) return nullptr;
    Incident* added = incidents + summary->incidents++;
    *added = {problem, first, second, region, offset, 1, between_warps};
    return added;
  }

  void report_race(const Touch& first, const Touch& second, i64 region, i64 offset) {
    Incident* race = report(kRace, then(first), then(second), region, offset);
    if (!race || race->count > kTracedRaces) return;
    if (first.block != second.block) return;
    int loop = iterations->crossed(first, second, sites, summary->sites);
    if (loop == Iterations::kUnknown) return;
    if (!loop) race->in_one_iteration = true;
    if (!race->crossed_loop) race->crossed_loop = loop;
  }

  void give_up(S& s) {
    s.stop(kWatcher, s.context.thread);
    s.leave();
  }

  void give_up(S& s, TooLarge why) {
    summary->too_large = why;
    give_up(s);
  }

  void launch_starts(S& s) {
    void** given = s.launch->watcher_arguments;
    summary = (Summary*)given[0];
    sites = (Site*)given[1];
    regions = (Region*)given[2];
    incidents = (Incident*)given[3];
    samples = (Sample*)given[4];
    works = (Work*)given[5];
    snapshot_sites = (int*)given[6];
    snapshots = (char*)given[7];
    auto* estimate = (Estimate*)given[8];
    shadow.free = s.launch->scratch;
    shadow.end = shadow.free + s.launch->scratch_bytes;
    first_allocation = summary->regions;
    for (Region* region = regions + 1; region < regions + summary->regions; region++) {
      if (region->address) first_allocation--;
      if (region->space == kGlobal) {
        region->sectors = shadow.take<Sector>((region->phase + region->size) / 32 + 1);
      }
      if (region->space == kShared) {
        region->memory = (char*)&s + kSharedOffset + region->phase;
      } else if (region->variable >= 0) {
        region->memory = s.launch->variables[region->variable];
      } else {
        region->memory = (char*)given[region->argument];
      }
    }
    steps.tallies = shadow.take<Steps::Tally>(32 * summary->works);
    steps.iterations = shadow.take<unsigned>(32 * summary->sites);
    steps.clock = 0;
    copies = shadow.take<Copies>(1);
    order = shadow.take<Ordering>(1);
    iterations = shadow.take<Iterations>(1);
    meter = estimate->sample_size ? shadow.take<Meter>(1) : nullptr;
    if (meter) {
      meter->out = estimate;
      meter->regions = regions;
    } else {
      order->published = shadow.take<Published>(s.blocks());
      u64 pages = (summary->shadow_bytes >> Shadow::kPageShift) + 1;
      shadow.pages = shadow.take<Shadow::Page>(pages);
    }
    launch_work = 0;
    shared_used = summary->shared_bytes;
    doubt.memory = nullptr;
  }

  // An estimate runs as many blocks of its sample as its budget allows.
  u64 block_for(S& s, u64 turn) {
    if (summary->highest_first && turn < s.blocks()) {
      return turn == 0 ? s.blocks() - 1 : turn - 1;
    }
    if (!meter) return turn;
    bool goes_on =
        turn < meter->out->sample_size && launch_work < summary->launch_budget;
    return goes_on ? meter->out->sample[turn] : ~0ull;
  }

  void block_starts(S& s) {
    order->start_block(s.block);
    steps.block_starts();
    iterations->count = 0;
    if (meter) meter->block_starts((s.size + 31) / 32);
    last_warp = 0;
    block_work = 0;
    second_half = false;
    for (unsigned thread = 0; thread < s.size; thread++) {
      lanes[thread] = {};
      global_loads[thread] = 0;
    }
    for (unsigned w = 0; 32 * w < s.size; w++) {
      held[w] = 0;
      spinning[w] = 0;
      warp_requests[w] = 0;
      gone[w] = ~s.warps[w].live;
    }
    auto* shared = (unsigned short*)((char*)&s + kSharedOffset);
    i64 halves = (shared_used + 1) / 2;
    for (i64 i = 0; i < halves; i++) {
      shared[i] = kUnwritten;
    }
    shared_used = 0;
  }

  // The first blocks tell what the whole launch would take.
  void block_ends(S& s) {
    launch_work += block_work;
    if (block_work > summary->longest_block) summary->longest_block = block_work;
    if (meter) return meter->block_ends();
    copies->block_ends(shadow, s.size, order->clock);
    if (launch_work > summary->launch_budget / 64 &&
        launch_work / i64(s.launch->next_block) * i64(s.blocks()) >
            summary->launch_budget) {
      summary->too_large = kTooLong;
      s.stop(kWatcher, 0);
    }
  }

  void exited(S&) { settle(); }
  void warps_ran(S&) {}
  void fence(S& s, bool for_all_blocks) {
    if (!meter) order->fence(s.context.thread, for_all_blocks);
  }

  void commit_copies(S& s) { copies->open_group[s.context.thread]++; }
  void wait_for_copies(S& s, unsigned groups_left) {
    if (meter) return meter->wait_for_copies(s.context.thread / 32, groups_left);
    copies->land(shadow, s.context.thread, groups_left, order->clock);
  }

  // An address for PTX has its array's number above the offset: see mk_shared_address.
  // If the kernel has masked that off, it is the last array that starts at or before
  // it.
  void* shared_pointer(S&, unsigned address) {
    i64 named = (address + kSharedOffset / 2) / kSharedOffset;
    if (named && named < summary->regions) {
      i64 offset = address - named * kSharedOffset;
      return (void*)((named << kRegionShift) + kRegionMiddle + offset);
    }
    i64 found = 0;
    for (i64 index = 1; index < summary->regions; index++) {
      Region& region = regions[index];
      if (region.space != kShared || region.phase > address) continue;
      if (!found || region.phase > regions[found].phase) found = index;
    }
    return (void*)((found << kRegionShift) + kRegionMiddle + address);
  }

  u64 absent_lane(S& s) {
    int site = lanes[s.context.thread].site;
    report(kAbsentLane, now(s, s.context.thread, site));
    return sites[site].absent_value;
  }

  void multiplied(S& s, int flops, bool made_nan) {
    summary->tensor_flops += flops;
    if (meter) meter->multiply(s.context.thread / 32, flops);
    if (made_nan) note_nan(s, -1, 0, 0, 0);
  }

  void note_nan(S& s, int operation, double a, double b, double c) {
    if (summary->first_nan.operation) return;
    unsigned thread = s.context.thread;
    summary->first_nan = {operation, now(s, thread, lanes[thread].site), {a, b, c}};
  }

  MK_INLINE void work(S& s, int number) {
    Work& work = works[number];
    unsigned w = s.context.thread / 32;
    work.active_lanes++;
    if (meter && work.flops) meter->add(w, kFlops, work.flops);
    if (!steps.is_new(number, work, s.context.thread)) return;
    work.all_lanes += __builtin_elementwise_min(s.size - 32 * w, 32u);
    if (meter) meter->issue(w, work.slots);
  }

  bool waits(S& s, Wait reason, unsigned mask) {
    settle();
    Lane& lane = lanes[s.context.thread];
    if ((reason == kExchange || reason == kSyncWarp) && !(mask & s.lane_bit())) {
      report(kOutsideMask, now(s, s.context.thread, lane.site), {}, 0, mask);
    }
    lane.returned_at = 0;
    if (reason == kPause) lane.polling = true;
    block_work += kStepCost;
    return reason != kPause;
  }

  void lanes_met(S& s, unsigned w, unsigned met) {
    unsigned first = 32 * w + __builtin_ctz(met);
    Wait reason = s.threads[first].reason;
    unsigned absent = s.threads[first].mask & ~met;
    unsigned other = absent ? 32 * w + __builtin_ctz(absent) : s.size;
    if (reason == kExchange && other < s.size) {
      report(kExitedLanes, now(s, first, lanes[first].site), now(s, other, 0));
    }
    if (meter) {
      if (reason == kExchange && !sites[lanes[first].site].is_matrix) meter->shuffle(w);
    } else if (reason != kActiveMask) {
      order->meet(w, met, met == s.warps[w].live, reason == kSyncWarp);
    }
  }

  void deadlock(S& s, unsigned thread) {
    unsigned w = thread / 32;
    unsigned missing = s.threads[thread].mask & s.warps[w].live;
    FOR_LANES(lane, missing) {
      if (lanes[32 * w + lane].site == lanes[thread].site) missing &= ~(1u << lane);
    }
    unsigned other = missing ? 32 * w + __builtin_ctz(missing) : thread;
    report(kMissingLanes, now(s, thread, lanes[thread].site),
           now(s, other, lanes[other].site));
  }

  void barrier(S& s) {
    unsigned warps = (s.size + 31) / 32;
    unsigned first = 0;
    while (!((s.warps[first / 32].at_barrier >> (first % 32)) & 1)) {
      first++;
    }
    int site = lanes[first].site;
    Access waiting = now(s, first, site);
    sites[site].events++;
    for (unsigned w = 0; w < warps; w++) {
      FOR_LANES(index, ~s.warps[w].live & ~gone[w]) {
        Lane& lane = lanes[32 * w + index];
        // A `return` is early if it stands above the barrier, or if the two share a
        // loop.
        bool early =
            lane.returned_at && (lane.returned_at < site || lane.barrier >= site);
        report(early ? kReturnedEarly : kSkippedBarrier, waiting,
               now(s, 32 * w + index, early ? lane.returned_at : 0));
      }
      gone[w] = ~s.warps[w].live;
      FOR_LANES(index, s.warps[w].at_barrier) {
        Lane& lane = lanes[32 * w + index];
        if (lane.site != site) {
          report(kOtherBarrier, waiting, now(s, 32 * w + index, lane.site));
        }
        lane = {.site = lane.site, .barrier = lane.site};
      }
    }
    order->barrier(s.size);
    iterations->count = 0;
    if (meter) meter->barrier();
    if (s.block == summary->snapshot_block) take_snapshot(s, site);
  }

  void take_snapshot(S& s, int site) {
    i64 number = summary->snapshots++;
    if (number >= summary->most_snapshots) return;
    snapshot_sites[number] = site;
    char* shared = (char*)&s + kSharedOffset;
    __builtin_memcpy(snapshots + number * summary->shared_bytes, shared,
                     summary->shared_bytes);
  }

  // An estimate follows only the first warp to the end of a long block. The warps have
  // come equally far when that warp's turn begins.
  void cut_if_long(S& s, unsigned w) {
    bool turn_begins = w == 0 && last_warp != 0;
    last_warp = w;
    if (!turn_begins || !s.warps[0].live || block_work < meter->out->cut_at) return;
    meter->is_cut = true;
    for (int other = 1; other < 32; other++) {
      s.warps[other] = {};
      held[other] = 0;
      spinning[other] = 0;
    }
  }

  MK_INLINE void hold(S& s, int site, unsigned* queue) {
    lanes[s.context.thread].site = site;
    lanes[s.context.thread].returned_at = 0;
    queue[s.context.thread / 32] |= s.lane_bit();
    block_work += kStepCost;
    s.leave();
  }

  // Lanes in a spin loop go last, since the lane that they wait for may be further on
  // in the same warp.
  bool release_lanes(S& s, unsigned w) {
    if (meter) cut_if_long(s, w);
    unsigned chosen = held[w] ? 0 : spinning[w];
    i64 earliest = ~0ull >> 1;
    FOR_LANES(index, held[w]) {
      i64 rank = sites[lanes[32 * w + index].site].order;
      if (rank < earliest) {
        earliest = rank;
        chosen = 0;
      }
      if (rank == earliest) chosen |= 1u << index;
    }
    if (!chosen) return false;
    held[w] &= ~chosen;
    spinning[w] &= ~chosen;
    s.warps[w].ready |= chosen;
    int site = lanes[32 * w + __builtin_ctz(chosen)].site;
    if (sites[site].action == kLoop) {
      int loop = sites[site].order;
      steps.iteration_starts(loop, w);
      iterations->note({++order->clock, w, chosen, loop});
      if (meter && !sites[site].is_unrolled) meter->wait_for_loads(w);
      return true;
    }
    unsigned by_space[3] = {};
    FOR_LANES(index, chosen) by_space[lanes[32 * w + index].space] |= 1u << index;
    if (by_space[kGlobal]) count(s, w, site, kGlobal, by_space[kGlobal]);
    if (by_space[kShared]) count(s, w, site, kShared, by_space[kShared]);
    return true;
  }

  // The samples are a site's first requests, and in the last place the worst of all
  // the later ones.
  void count(S& s, unsigned w, int number, Space space, unsigned active) {
    Site& site = sites[number];
    const u64* wanted = address + 32 * w;
    if (meter) meter->request(w, site, space, wanted, active);
    if (++warp_requests[w] > summary->longest_warp) {
      summary->longest_warp = warp_requests[w];
    }
    if (site.action == kAtomic) return;
    int cost = space == kGlobal ? count_sectors(site.action, wanted, active)
                                : wavefronts(wanted, active, site);
    i64 earlier = site.requests[kGlobal] + site.requests[kShared];
    site.requests[space]++;
    site.cost[space] += cost;
    if (space == kGlobal) {
      site.lanes += __builtin_popcount(active);
      u64 reached = wanted[__builtin_ctz(active)];
      if (reached > site.highest) {
        site.highest = reached;
        advanced = true;
      }
      if (reached < site.lowest || !site.lowest) {
        site.lowest = reached;
        advanced = true;
      }
    }
    i64 slot = earlier < kSamples ? earlier : kSamples - 1;
    Sample& sample = samples[number * kSamples + slot];
    if (cost <= sample.cost) return;
    sample = {active, (i64)s.block, w, space, cost};
    FOR_LANES(index, active) sample.address[index] = wanted[index];
  }

  // Global memory moves in sectors of 32 bytes.
  int count_sectors(Action action, const u64* wanted, unsigned active) {
    u64 sectors[32];
    int count = distinct(wanted, active, 5, sectors);
    for (int i = 0; i < count; i++) {
      regions[sectors[i] >> (kRegionShift - 5)].cost[action]++;
    }
    return count;
  }

  // `quiet` loops touch no memory that other threads see, so lanes need not keep in
  // step through them.
  MK_INLINE void loop(S& s, int site, bool quiet) {
    sites[site].events++;
    if (++block_work > summary->block_budget / 2) overtime(s);
    if (quiet) return;
    settle();
    Lane& lane = lanes[s.context.thread];
    bool polling = lane.polling;
    lane.polling = false;
    hold(s, site, polling ? spinning : held);
  }

  // The loop to blame is the outermost one that still ran in the second half of the
  // block's budget. A loop that is still working its way through an array is only long.
  __attribute__((noinline)) void overtime(S& s) {
    if (second_half && block_work <= summary->block_budget) return;
    int outermost = 0;
    for (int site = 1; site < summary->sites; site++) {
      if (sites[site].action != kLoop) continue;
      if (!second_half) sites[site].events = 0;
      if (sites[site].events) outermost = site;
    }
    if (!second_half) {
      second_half = true;
      advanced = false;
      return;
    }
    int alive = 0;
    for (unsigned w = 0; 32 * w < s.size; w++) {
      auto& warp = s.warps[w];
      alive += __builtin_popcount(warp.live & ~warp.fresh & ~warp.at_barrier);
    }
    if (meter || advanced || sites[outermost].events / alive < kEndlessIterations) {
      summary->too_large = kTooLong;
    } else {
      i64 rounds = sites[outermost].events / alive;
      report(kEndless, now(s, s.context.thread, outermost), {}, 0, rounds);
    }
    give_up(s);
  }

  char* stray(S& s, Problem problem, int site, i64 region, i64 offset, u64 size) {
    report(problem, now(s, s.context.thread, site), {}, region, offset);
    if (size > sizeof nowhere) give_up(s);
    __builtin_memset(nowhere, 0, size);
    return nowhere;
  }

  // The made-up address for a real one, as a table of strings or a whole program has.
  // It is the same address if that is in no variable and near no allocation.
  MK_INLINE u64 made_up(u64 pointer) {
    for (i64 index = 1; index < first_allocation; index++) {
      u64 offset = pointer - (u64)regions[index].memory;
      if (regions[index].variable >= 0 && offset < (u64)regions[index].size) {
        return (index << kRegionShift) + kRegionMiddle + offset;
      }
    }
    i64 low = first_allocation;
    i64 high = summary->regions - 1;
    if (low > high) return pointer;
    while (low < high) {
      i64 middle = (low + high) / 2;
      i64 end = regions[middle].address + regions[middle].size;
      if ((i64)pointer < (end + regions[middle + 1].address) / 2) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    i64 offset = pointer - regions[low].address;
    if (offset < -kAllocationReach || offset > kAllocationReach) return pointer;
    return (low << kRegionShift) + kRegionMiddle + offset;
  }

  static bool reads(const Site& site) {
    return site.action != kStore && !site.only_writes;
  }

  // Returns the memory that the access should really touch.
  MK_INLINE char* access(S& s, u64 pointer, u64 size, int number) {
    // A local variable.
    if (pointer - (u64)&s < kArenaBytes || !size) return (char*)pointer;
    settle();
    Site& site = sites[number];
    if (!(pointer >> kRegionShift)) pointer = made_up(pointer);
    i64 index = pointer >> kRegionShift;
    if (!index || index >= summary->regions) {
      return stray(s, kOutOfBounds, number, 0, pointer, size);
    }
    Region& region = regions[index];
    i64 offset = pointer - (index << kRegionShift) - kRegionMiddle - region.phase;
    if (offset < 0 || size > (u64)region.size || offset > region.size - (i64)size) {
      return stray(s, kOutOfBounds, number, index, offset, size);
    }
    if (region.space == kConstant) return region.memory + offset;
    if (pointer & (site.width - 1)) {
      return stray(s, kMisaligned, number, index, offset, size);
    }

    unsigned thread = s.context.thread;
    for (u64 done = 0; done < size; done += site.width) {
      address[thread] = pointer + done;
      lanes[thread].space = region.space;
      hold(s, number, held);
    }
    if (site.action == kLoad && region.space == kGlobal) global_loads[thread]++;
    if (site.action == kLoad && region.space == kShared && summary->loads_ahead < 0) {
      summary->loads_ahead = global_loads[thread];
      summary->copies_ahead = copies->in_flight(thread);
    }
    if (region.space == kShared) {
      i64 end = region.phase + offset + size;
      if (end > shared_used) shared_used = end;
    }
    lanes[thread].polling |= site.is_volatile && site.action == kLoad;
    if (meter) return region.memory + offset;
    if (region.space == kGlobal) {
      if (reads(site)) count_bytes(regions, pointer, size, kLoad);
      if (site.action != kLoad) count_bytes(regions, pointer, size, kStore);
    }
    if (region.address) {
      if (region.unwritten >= 0) check_flags(s, number, index, offset, size);
    } else if (reads(site) && region.space == kGlobal) {
      check_written(s, number, index, offset, site.is_mixed ? 1 : size);
    }
    if (region.shadow >= 0) check_races(s, number, index, offset, size);
    return region.memory + offset;
  }

  MK_INLINE void check_written(S& s, int site, i64 index, i64 offset, i64 size) {
    Region& region = regions[index];
    for (i64 at = offset & -region.poison_width; at < offset + size;
         at += region.poison_width) {
      auto* halves = (unsigned short*)(region.memory + at);
      if (halves[0] == kUnwritten && halves[region.poison_width / 4] == kUnwritten) {
        i64 unwritten = at < offset ? offset : at;
        report(kUninitialized, now(s, s.context.thread, site), {}, index, unwritten);
        return;
      }
    }
  }

  // A program's new memory holds zeros, as a GPU's mostly does, so it has flags in the
  // place of the pattern.
  MK_INLINE void check_flags(S& s, int number, i64 index, i64 offset, i64 size) {
    Site& site = sites[number];
    char* unwritten = (char*)s.launch->watcher_arguments[regions[index].unwritten];
    for (i64 at = offset; at < offset + size; at++) {
      if (!reads(site)) {
        unwritten[at] = false;
      } else if (unwritten[at] && (at == offset || !site.is_mixed)) {
        report(kUninitialized, now(s, s.context.thread, number), {}, index, at);
        return;
      }
    }
  }

  // Whether these two are the polling and the raising of a flag: they are meant to
  // meet.
  bool is_flag(const Touch& load, const Touch& store) {
    Site& reading = sites[load.site];
    Site& writing = sites[store.site];
    if (!reading.is_volatile && reading.action != kAtomic) return false;
    if (load.block != store.block) {
      if (reading.is_block_scoped || writing.is_block_scoped) return false;
      if (writing.action != kAtomic && !reading.is_tested) return false;
    }
    return writing.action == kAtomic ||
           (writing.is_volatile && order->has_fenced(store, load));
  }

  // Whether this block has polled the cell. Reading it once more is no new risk.
  bool was_polled(const Cell& cell) {
    return cell.reads[0].time >= order->block_start && sites[cell.reads[0].site].polls;
  }

  // Whether a load waits for a word that another block has stored through volatile.
  // That needs no fence: the word arrives whole, as when a value and its flag share it.
  bool is_awaited(const Site& load, const Cell& cell) {
    if (!order->is_another_blocks(cell.write) || load.is_block_scoped) return false;
    if (!sites[cell.write.site].is_volatile) return false;
    return load.polls || (load.is_volatile && was_polled(cell));
  }

  // A plain read may give a guess to an atomic that compares: if the guess is stale,
  // the atomic finds that out.
  bool is_guess(const Touch& load, const Touch& atomic) {
    return sites[load.site].action == kLoad && sites[atomic.site].compares &&
           load.site < atomic.site;
  }

  void count_atomic(Region& region, Cell& cell) {
    bool is_another_blocks = cell.atomics[0].time < order->block_start;
    if (region.space == kShared && is_another_blocks) cell.atomic_count = 0;
    region.atomics++;
    if (++cell.atomic_count > region.contention) region.contention = cell.atomic_count;
  }

  MK_INLINE void check_races(S& s, int number, i64 index, i64 offset, i64 size) {
    Region& region = regions[index];
    Site& site = sites[number];
    unsigned thread = s.context.thread;
    Lane& lane = lanes[thread];
    Touch touch{order->clock, (unsigned)s.block, thread, (unsigned short)number,
                (unsigned short)lane.barrier};
    // What this access clashes with: a plain store, and anything else.
    Touch write{};
    Touch other{};
    i64 clash_at = offset;
    u64 start = region.shadow + offset;
    bool stored_itself = false;
    bool word_written = false;
    bool acquires = false;
    for (u64 position : lane.stored) {
      if (position == start + 1) stored_itself = true;
    }

    bool starts_a_copy = site.is_async && site.action == kStore;
    if (starts_a_copy && !copies->start(shadow, thread, start, size)) {
      give_up(s, kTouchesTooMuch);
    }

    int covered;
    for (i64 done = 0; done < size; done += covered) {
      Cell* cell = shadow.cell(start + done, site.width, &covered);
      if (!cell) give_up(s, kTouchesTooMuch);
      auto apart = [&](const Touch& old, Ordering::Level level) {
        return order->distance(old, thread, level, region.space);
      };
      auto clash = [&](Touch& slot, const Touch& old) {
        if (!write.time && !other.time) clash_at = offset + done;
        if (!slot.time) slot = old;
      };
      auto remember = [&](Touch* pair, Ordering::Level level) {
        int far = apart(pair[0], level);
        if (far && far >= apart(pair[1], level)) pair[1] = pair[0];
        pair[0] = touch;
      };

      // Padding may stay unwritten: inside a word, or anywhere after a struct's first
      // word.
      if (reads(site) && region.space == kShared && (done < 4 || !site.is_mixed)) {
        word_written |= cell->write.time >= order->block_start ||
                        cell->atomics[0].time >= order->block_start;
        if ((done + covered) % 4 == 0 || done + covered >= size) {
          if (!word_written) {
            report(kUninitialized, then(touch), {}, index, offset + (done & -4));
          }
          word_written = false;
        }
      }
      if (region.space == kGlobal) {
        summary->handovers +=
            order->is_another_blocks(cell->write) ||
            (site.action != kAtomic && order->is_another_blocks(cell->atomics[0]));
      }
      bool reads_flag = site.action != kStore && cell->write.time &&
                        (is_flag(touch, cell->write) || is_awaited(site, *cell));
      // Two threads that start one copy are an ordinary race.
      bool is_twin = cell->write.site == number && cell->write.thread != thread;
      if (cell->write.time == kInFlight && !is_twin) {
        report(kNotLanded, then(touch), then(cell->write), index, offset + done);
      } else if (apart(cell->write, Ordering::kWrites)) {
        if (reads_flag) {
          acquires = true;
        } else if (site.action != kLoad || !stored_itself) {
          clash(write, cell->write);
        }
      } else if (site.action == kLoad && !site.is_volatile && region.space == kGlobal &&
                 !order->fenced_after_acquiring) {
        if (order->is_another_blocks(cell->write)) {
          report(kUnfenced, then(touch), then(cell->write), index, offset + done);
        }
      }
      // The block that took the last ticket may reset the counter: its own atomic came
      // after all the others'. So may one that has waited for its turn there.
      const Touch& latest = cell->atomics[0];
      bool is_last =
          latest.time >= order->block_start && !apart(latest, Ordering::kWrites);
      bool resets = site.action == kStore && (is_last || was_polled(*cell));
      for (Touch& old : cell->atomics) {
        if (!apart(old, Ordering::kWrites)) continue;
        if (resets && old.time < order->block_start) continue;
        if (site.action == kStore) {
          if (!is_flag(old, touch)) clash(other, old);
        } else if (is_flag(touch, old)) {
          acquires = true;
        } else if (!is_guess(touch, old)) {
          clash(other, old);
        }
      }
      if (site.action != kLoad) {
        for (Touch& old : cell->reads) {
          if (!apart(old, Ordering::kReads)) continue;
          if (!is_flag(old, touch) && !is_guess(old, touch)) clash(other, old);
        }
      }

      if (site.action != kStore && region.space == kGlobal) {
        if (reads_flag && order->is_another_blocks(cell->write))
          order->hear(cell->write);
        for (Touch& old : cell->atomics) {
          if (order->is_another_blocks(old) && is_flag(touch, old)) order->hear(old);
        }
      }

      if (site.action == kStore) {
        cell->write = touch;
        if (starts_a_copy) cell->write.time = kInFlight;
      } else if (site.action == kLoad) {
        if (!reads_flag || site.polls || !was_polled(*cell))
          remember(cell->reads, Ordering::kReads);
      } else {
        if (done == 0) count_atomic(region, *cell);
        remember(cell->atomics, Ordering::kWrites);
      }
    }
    if (acquires) order->acquire(thread);
    bool signals =
        site.action == kAtomic || (site.action == kStore && site.is_volatile);
    if (signals && region.space == kGlobal) order->signal();
    if (site.action == kStore) {
      __builtin_memmove(lane.stored + 1, lane.stored, 3 * sizeof start);
      lane.stored[0] = start + 1;
    }

    if (site.action == kStore && write.time && size <= (i64)sizeof doubt.before) {
      doubt.memory = region.memory + offset;
      doubt.size = size;
      doubt.write = write;
      doubt.other = other;
      doubt.store = touch;
      doubt.region = index;
      doubt.offset = clash_at;
      __builtin_memcpy(doubt.before, doubt.memory, size);
      return;
    }
    if (write.time) report_race(write, touch, index, clash_at);
    if (other.time) report_race(other, touch, index, clash_at);
  }

  // Called before any other thread runs, once the doubted store has happened.
  MK_INLINE void settle() {
    if (!doubt.memory) return;
    bool same = true;
    for (int i = 0; i < doubt.size; i++) {
      if (doubt.memory[i] != doubt.before[i]) same = false;
    }
    report(same ? kSameValue : kRace, then(doubt.write), then(doubt.store),
           doubt.region, doubt.offset);
    if (doubt.other.time && (!same || sites[doubt.other.site].action == kAtomic)) {
      report_race(doubt.other, doubt.store, doubt.region, doubt.offset);
    }
    doubt.memory = nullptr;
  }
};

using S = Xray::S;
MK_EXPORT_SCHEDULER(S)

// instrument.py and arithmetic.py put calls to these in the kernel.
MK_EXPORT char* mk_access(u64 pointer, u64 size, int site) {
  return S::here().watcher.access(S::here(), pointer, size, site);
}
MK_EXPORT u64 mk_shared_address(u64 pointer) {
  u64 region = pointer >> kRegionShift;
  return region * kSharedOffset + (pointer - (region << kRegionShift) - kRegionMiddle);
}
MK_EXPORT void mk_loop(int site, int quiet) {
  S::here().watcher.loop(S::here(), site, quiet);
}
MK_EXPORT void mk_work(int number) {
  S::here().watcher.work(S::here(), number);
}
MK_EXPORT void mk_makes_nan(int operation, double a, double b, double c) {
  S::here().watcher.note_nan(S::here(), operation, a, b, c);
}
MK_EXPORT void mk_at(int site) {
  S::here().watcher.lanes[S::here().context.thread].site = site;
}
MK_EXPORT void mk_returns(int site) {
  S::here().watcher.lanes[S::here().context.thread].returned_at = site;
}
MK_EXPORT void mk_divides_by_zero(int site) {
  S::here().watcher.stray(S::here(), kDivisionByZero, site, 0, 0, 0);
}
MK_EXPORT double mk_converts_nan(int site) {
  S::here().watcher.stray(S::here(), kNanToInteger, site, 0, 0, 0);
  return (i64)S::here().watcher.sites[site].absent_value;
}
MK_EXPORT void mk_shifts_too_far(int site) {
  S::here().watcher.stray(S::here(), kLongShift, site, 0, 0, 0);
}
MK_EXPORT void mk_reads_unset(i64 offset, int site) {
  S::here().watcher.stray(S::here(), kUnset, site, 0, offset, 0);
}
MK_EXPORT void mk_leaves_row(i64 index, int site) {
  S::here().watcher.stray(S::here(), kOutsideRow, site, 0, index, 0);
}
MK_EXPORT char* mk_overruns(i64 offset, u64 size, int site) {
  return S::here().watcher.stray(S::here(), kLocalOverrun, site, 0, offset, size);
}
