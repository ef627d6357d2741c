// Who touched each piece of memory last. Pages appear when first touched, with a cell
// for each word, and are split into cells for halves or bytes when an access that
// narrow comes.
#pragma once
#include "ordering.h"

// Two reads and two atomics are enough to keep: the latest, and the farthest of those
// not ordered before it.
struct Cell {
  Touch write, reads[2], atomics[2];
  unsigned atomic_count;
};

struct Shadow {
  static constexpr int kPageShift = 10;
  struct Page {
    Cell* cells;
    int shift;
  };

  char *free, *end;
  Page* pages;

  // Zeroed memory, or null when it has run out.
  template <class T>
  T* take(u64 count) {
    u64 bytes = (count * sizeof(T) + 63) & -64;
    if (bytes > u64(end - free)) return nullptr;
    T* taken = (T*)free;
    free += bytes;
    return taken;
  }

  // The cell that starts at this position, and in `covered` the number of bytes that it
  // stands for.
  MK_INLINE Cell* cell(u64 position, int width, int* covered) {
    Page& page = pages[position >> kPageShift];
    int shift = __builtin_ctz(position | width | 4);
    if (!page.cells || shift < page.shift) {
      int count = 1 << (kPageShift - shift);
      Cell* finer = take<Cell>(count);
      if (!finer) return nullptr;
      if (page.cells) {
        for (int i = 0; i < count; i++) {
          finer[i] = page.cells[i >> (page.shift - shift)];
        }
      }
      page = {finer, shift};
    }
    *covered = 1 << page.shift;
    return page.cells + (position % (1 << kPageShift) >> page.shift);
  }
};
