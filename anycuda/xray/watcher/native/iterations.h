// The loop iterations that have begun since the last barrier. They tell whether the two
// accesses of a race are in different iterations, and so where a barrier is missing.
#pragma once
#include "ordering.h"

struct Iterations {
  static constexpr int kMost = 16384;
  // A race between iterations shows in the first few, so a longer run of one loop in
  // one warp is cut short.
  static constexpr int kLongestRun = 16;
  static constexpr int kUnknown = -1;
  struct Start {
    unsigned time, warp, lanes;
    int loop;
  };

  Start starts[kMost];
  int count;
  int run;  // How many of the latest are of one loop and one warp.

  void note(const Start& start) {
    bool repeats = count && starts[count - 1].loop == start.loop &&
                   starts[count - 1].warp == start.warp;
    run = repeats ? run + 1 : 1;
    if (count < kMost && run <= kLongestRun) starts[count++] = start;
  }

  static bool encloses(const Site* sites, int loop, int site) {
    return sites[loop].action == kLoop && sites[loop].order == loop &&
           sites[loop].first <= site && site < loop;
  }

  // How often the thread had gone round the loop when it made this access.
  int before(const Touch& touch, const Site* sites, int loop) const {
    int rounds = 0;
    for (const Start* start = starts; start < starts + count; start++) {
      if (start->time > touch.time) break;
      if (start->warp != touch.thread / 32) continue;
      if (!(start->lanes >> touch.thread % 32 & 1)) continue;
      if (start->loop == loop) rounds++;
      if (encloses(sites, start->loop, loop)) rounds = 0;
    }
    return rounds;
  }

  // The outermost loop that has the two accesses in different iterations, or 0, or
  // kUnknown.
  int crossed(const Touch& one, const Touch& other, const Site* sites,
              int site_count) const {
    if (count == kMost) return kUnknown;
    for (int loop = site_count - 1; loop > one.site; loop--) {
      if (!encloses(sites, loop, one.site) || !encloses(sites, loop, other.site)) {
        continue;
      }
      int first = before(one, sites, loop);
      int second = before(other, sites, loop);
      if (first >= kLongestRun || second >= kLongestRun) return kUnknown;
      if (first != second) return loop;
    }
    return 0;
  }
};
