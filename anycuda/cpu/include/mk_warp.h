// Barriers, shuffles and votes. Every warp operation is one exchange: each lane leaves
// a value, and once all have come, works out its own answer from the values of the
// lanes that it met.
#pragma once

namespace mk {
inline int lane() {
  return mk_context.thread % 32;
}

struct Meeting {
  const u64* values;
  unsigned present;

  bool met(int other) const { return present >> other & 1; }
  // A lane that did not come reads as zero. A GPU promises nothing, but well-known
  // reductions count on that.
  template <class T>
  T from(int other) const {
    u64 bits = met(other) ? values[other] : mk_import_mk_absent_lane();
    T value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
  }
};

template <class T>
Meeting meet(unsigned mask, T value, Wait reason = kExchange) {
  static_assert(sizeof value <= 8, "a warp exchanges at most 8 bytes a lane");
  u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  mk_import_mk_wait(reason, mask, bits);
  const Exchange& warp = mk_context.warps[mk_context.thread / 32];
  return {warp.value, warp.present[lane()]};
}

// These run between a lane's waking and its next step, so the X-ray leaves functions
// named mk_* alone.
extern "C" inline unsigned mk_lanes_holding(Meeting meeting, u64 value) {
  unsigned lanes = 0;
  for (int other = 0; other < 32; other++)
    lanes |= unsigned(meeting.values[other] == value) << other;
  return lanes & meeting.present;
}
}  // namespace mk

// Clang has a built-in function of this name.
#define __syncthreads() mk_import_mk_wait(mk::kBarrier, 0, 0)
inline int __syncthreads_count(int predicate) {
  mk_import_mk_wait(mk::kBarrier, 0, predicate != 0);
  return mk_context.agreed;
}
inline int __syncthreads_or(int predicate) {
  return __syncthreads_count(predicate) != 0;
}
inline int __syncthreads_and(int predicate) {
  return __syncthreads_count(!predicate) == 0;
}
inline void __syncwarp(unsigned mask = ~0u) {
  mk_import_mk_wait(mk::kSyncWarp, mask, 0);
}
inline void __nanosleep(unsigned) {
  mk_import_mk_wait(mk::kPause, 0, 0);
}
inline void __threadfence() {
  mk_import_mk_fence(true);
}
inline void __threadfence_block() {
  mk_import_mk_fence(false);
}
inline void __threadfence_system() {
  mk_import_mk_fence(true);
}

namespace mk {
template <class T>
T shuffle(unsigned mask, T value, int source, int width) {
  return meet(mask, value).template from<T>((lane() & -width) | (source & (width - 1)));
}
template <class T>
T shuffle_up(unsigned mask, T value, unsigned delta, int width) {
  int own = lane();
  bool has_source = (own & (width - 1)) >= delta % 32;
  return meet(mask, value).template from<T>(has_source ? own - delta % 32 : own);
}
template <class T>
T shuffle_down(unsigned mask, T value, unsigned delta, int width) {
  int own = lane();
  bool has_source = (own & (width - 1)) + delta % 32 < width;
  return meet(mask, value).template from<T>(has_source ? own + delta % 32 : own);
}
template <class T>
T shuffle_xor(unsigned mask, T value, int flip, int width) {
  int own = lane();
  int partner = own ^ (flip & 31);
  bool has_source = partner < (own & -width) + width;
  return meet(mask, value).template from<T>(has_source ? partner : own);
}
}  // namespace mk

#define MK_SHUFFLE(T, WAY)                                                         \
  MK_WEAK T __shfl##WAY##_sync(unsigned mask, T value, int lane, int width = 32) { \
    return mk::shuffle##WAY(mask, value, lane, width);                             \
  }
#define MK_SHUFFLES(T) \
  MK_SHUFFLE(T, )      \
  MK_SHUFFLE(T, _up)   \
  MK_SHUFFLE(T, _down) \
  MK_SHUFFLE(T, _xor)
#define MK_FOR_EXCHANGED_TYPES(MACRO) \
  MACRO(int)                          \
  MACRO(unsigned)                     \
  MACRO(long)                         \
  MACRO(unsigned long)                \
  MACRO(long long)                    \
  MACRO(mk::u64)                      \
  MACRO(float)                        \
  MACRO(double)
MK_FOR_EXCHANGED_TYPES(MK_SHUFFLES)

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return mk_lanes_holding(mk::meet(mask, predicate != 0), 1);
}
inline int __any_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0;
}
inline int __all_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, !predicate) == 0;
}
inline unsigned __activemask(int line = __builtin_LINE()) {
  return mk::meet(0, line, mk::kActiveMask).present;
}
#define MK_MATCHES(T)                                                             \
  MK_WEAK unsigned __match_any_sync(unsigned mask, T value) {                     \
    mk::Meeting meeting = mk::meet(mask, value);                                  \
    return mk_lanes_holding(meeting, meeting.values[mk::lane()]);                 \
  }                                                                               \
  MK_WEAK unsigned __match_all_sync(unsigned mask, T value, int* all_same) {      \
    mk::Meeting meeting = mk::meet(mask, value);                                  \
    bool same =                                                                   \
        mk_lanes_holding(meeting, meeting.values[mk::lane()]) == meeting.present; \
    *all_same = same;                                                             \
    return same ? mask : 0;                                                       \
  }
MK_FOR_EXCHANGED_TYPES(MK_MATCHES)

#define MK_WARP_REDUCE(NAME, T, START, COMBINE)                     \
  extern "C" inline T mk_reduce_##NAME##_##T(mk::Meeting meeting) { \
    T a = START;                                                    \
    for (int other = 0; other < 32; other++) {                      \
      T b = meeting.values[other];                                  \
      if (meeting.met(other)) a = COMBINE;                          \
    }                                                               \
    return a;                                                       \
  }                                                                 \
  inline T __reduce_##NAME##_sync(unsigned mask, T value) {         \
    return mk_reduce_##NAME##_##T(mk::meet(mask, value));           \
  }
MK_WARP_REDUCE(add, int, 0, (unsigned)a + b)
MK_WARP_REDUCE(add, unsigned, 0, a + b)
MK_WARP_REDUCE(min, int, 0x7fffffff, min(a, b))
MK_WARP_REDUCE(min, unsigned, ~0u, min(a, b))
MK_WARP_REDUCE(max, int, -0x7fffffff - 1, max(a, b))
MK_WARP_REDUCE(max, unsigned, 0, max(a, b))
MK_WARP_REDUCE(and, unsigned, ~0u, (a & b))
MK_WARP_REDUCE(or, unsigned, 0, a | b)
MK_WARP_REDUCE(xor, unsigned, 0, a ^ b)
