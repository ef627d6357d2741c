// The scheduler with nobody watching.
#include "scheduler.h"

struct Unwatched {
  using S = Scheduler<Unwatched>;
  void launch_starts(S&) {}
  void block_starts(S&) {}
  void block_ends(S&) {}
  void exited(S&) {}
  void fence(S&, bool) {}
  void barrier(S&) {}
  void deadlock(S&, unsigned) {}
  void lanes_met(S&, unsigned, unsigned) {}
  bool waits(S&, Wait, unsigned) { return true; }
  bool release_lanes(S&, unsigned) { return false; }
};

MK_EXPORT_SCHEDULER(Unwatched::S)
