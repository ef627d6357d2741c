// A tensor core's multiplication, for wmma and for mma.sync. The lanes put their shares
// of the three matrices on the table, and one does the sums.
#pragma once

namespace mk {
// One lane's elements of one matrix, each with its index in the row-major whole.
struct Share {
  float value[16];
  short index[16];
};
struct Shares {
  Share a, b, c;
};

// Returns whether it made a NaN from values that were not.
extern "C" inline bool mk_multiply(Meeting meeting, int m, int n, int k) {
  float a[32 * 16];
  float b[16 * 32];
  float c[256];
  for (int lane = 0; lane < 32; lane++) {
    const Shares& its = *(const Shares*)meeting.values[lane];
    for (int i = 0; i < m * k / 32; i++)
      a[its.a.index[i]] = its.a.value[i];
    for (int i = 0; i < k * n / 32; i++)
      b[its.b.index[i]] = its.b.value[i];
    for (int i = 0; i < m * n / 32; i++)
      c[its.c.index[i]] = its.c.value[i];
  }
  for (int row = 0; row < m; row++)
    for (int first = 0; first < n; first += 8)
      for (int step = 0; step < k; step++)
        for (int i = 0; i < 8; i++)
          c[row * n + first + i] += a[row * k + step] * b[step * n + first + i];

  bool made_nan = false;
  for (int lane = 0; lane < 32; lane++) {
    Share& its = ((Shares*)meeting.values[lane])->c;
    for (int i = 0; i < m * n / 32; i++) {
      int at = its.index[i];
      if (isnan(c[at]) && !isnan(its.value[i])) {
        bool was_given = false;
        for (int step = 0; step < k; step++)
          was_given |= isnan(a[at / n * k + step]) || isnan(b[step * n + at % n]);
        made_nan |= !was_given;
      }
      its.value[i] = c[at];
    }
  }
  return made_nan;
}

// The products of bytes add up exactly in a float, and their sum then joins an int.
extern "C" inline unsigned mk_integer_sum(int start, float products, bool saturates) {
  long long sum = (long long)start + int(products);
  return saturates ? min(max(sum, -0x80000000ll), 0x7fffffffll) : sum;
}

// Adds a times b to c. The first lane to wake does all the sums, for the others too.
inline void multiply(Shares& shares, int m, int n, int k, int line) {
  Meeting meeting = meet(~0u, &shares);
  if (meeting.present != ~0u)
    mk_import_mk_fail("mma_sync, which needs all 32 lanes of a warp, failed", line);
  if (lane() == mk_context.first_lane)
    mk_import_mk_multiplied(2 * m * n * k, mk_multiply(meeting, m, n, k));
}
}  // namespace mk
