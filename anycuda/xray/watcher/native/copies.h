// Asynchronous copies that are on their way. The bytes move at once, but in the shadow
// memory they are written only when the thread waits for them.
#pragma once
#include "shadow.h"

// The time of a write that has not landed.
constexpr unsigned kInFlight = ~0u;

struct Copies {
  struct Copy {
    u64 position;
    int size;
    unsigned group;
    Copy* next;
  };

  Copy* of_thread[1024];
  unsigned open_group[1024];
  Copy* spare;

  // False when the memory has run out.
  bool start(Shadow& shadow, unsigned thread, u64 position, int size) {
    Copy* copy = spare ? spare : shadow.take<Copy>(1);
    if (!copy) return false;
    spare = copy->next;
    *copy = {position, size, open_group[thread], of_thread[thread]};
    of_thread[thread] = copy;
    return true;
  }

  int in_flight(unsigned thread) const {
    int count = 0;
    for (Copy* copy = of_thread[thread]; copy; copy = copy->next)
      count++;
    return count;
  }

  // Lands all of a thread's groups but the newest few. What it has not committed stays
  // on its way.
  void land(Shadow& shadow, unsigned thread, unsigned groups_left, unsigned now) {
    for (Copy** link = &of_thread[thread]; *link;) {
      Copy* copy = *link;
      if (open_group[thread] - copy->group <= groups_left) {
        link = &copy->next;
        continue;
      }
      int covered;
      for (int done = 0; done < copy->size; done += covered) {
        Touch& write = shadow.cell(copy->position + done, 4, &covered)->write;
        if (write.time == kInFlight && write.thread == thread) write.time = now;
      }
      *link = copy->next;
      copy->next = spare;
      spare = copy;
    }
  }

  void block_ends(Shadow& shadow, unsigned threads, unsigned now) {
    for (unsigned thread = 0; thread < threads; thread++) {
      open_group[thread]++;
      land(shadow, thread, 0, now);
    }
  }
};
