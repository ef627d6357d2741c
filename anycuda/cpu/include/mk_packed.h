// The SIMD intrinsics, which treat a word as four bytes or as two shorts. An s in a
// name means signed and a u unsigned. A further s means that results stop at the
// limits.
#pragma once

namespace mk {
enum PackedOperation {
  kPackedAdd,
  kPackedSub,
  kPackedAddSaturated,
  kPackedSubSaturated,
  kPackedAbsSaturated,
  kPackedDistance,
  kPackedAverage,
  kPackedHalfSum,
  kPackedMin,
  kPackedMax,
  kPackedEqual,
  kPackedUnequal,
  kPackedLess,
  kPackedAtMost,
  kPackedMore,
  kPackedAtLeast,
};

template <class T, PackedOperation kOperation>
int packed_part(int a, int b) {
  constexpr int kValues = 1 << 8 * sizeof(T);
  constexpr int kLowest = T(-1) < 0 ? -kValues / 2 : 0;
  constexpr int kHighest = kLowest + kValues - 1;
  if constexpr (kOperation == kPackedAdd) return a + b;
  if constexpr (kOperation == kPackedSub) return a - b;
  if constexpr (kOperation == kPackedAddSaturated)
    return min(max(a + b, kLowest), kHighest);
  if constexpr (kOperation == kPackedSubSaturated)
    return min(max(a - b, kLowest), kHighest);
  if constexpr (kOperation == kPackedAbsSaturated) return min(abs(b), kHighest);
  if constexpr (kOperation == kPackedDistance) return abs(a - b);
  if constexpr (kOperation == kPackedAverage) return (a + b + (a + b >= 0)) >> 1;
  if constexpr (kOperation == kPackedHalfSum) return (a + b) >> 1;
  if constexpr (kOperation == kPackedMin) return min(a, b);
  if constexpr (kOperation == kPackedMax) return max(a, b);
  if constexpr (kOperation == kPackedEqual) return -(a == b);
  if constexpr (kOperation == kPackedUnequal) return -(a != b);
  if constexpr (kOperation == kPackedLess) return -(a < b);
  if constexpr (kOperation == kPackedAtMost) return -(a <= b);
  if constexpr (kOperation == kPackedMore) return -(a > b);
  if constexpr (kOperation == kPackedAtLeast) return -(a >= b);
}

// Does the operation on each part of type T, and keeps the bits of `kept` of each
// result.
template <class T, PackedOperation kOperation>
unsigned packed(unsigned a, unsigned b, unsigned kept = (1 << 8 * sizeof(T)) - 1) {
  unsigned result = 0;
  for (int at = 0; at < 32; at += 8 * sizeof(T))
    result |= (packed_part<T, kOperation>(T(a >> at), T(b >> at)) & kept) << at;
  return result;
}
}  // namespace mk

// These are templates of T, so that only those that a kernel calls cost compile time.
#define MK_PACKED_FUNCTION(NAME, SIGN, PARAMETERS, OPERATION, ...) \
  template <class T = SIGN char>                                   \
  unsigned __v##NAME##4 PARAMETERS {                               \
    return mk::packed<T, mk::kPacked##OPERATION>(__VA_ARGS__);     \
  }                                                                \
  template <class T = SIGN short>                                  \
  unsigned __v##NAME##2 PARAMETERS {                               \
    return mk::packed<T, mk::kPacked##OPERATION>(__VA_ARGS__);     \
  }
#define MK_PACKED_UNARY(NAME, OPERATION) \
  MK_PACKED_FUNCTION(NAME, signed, (unsigned a), OPERATION, 0, a)
#define MK_PACKED(NAME, SIGN, OPERATION) \
  MK_PACKED_FUNCTION(NAME, SIGN, (unsigned a, unsigned b), OPERATION, a, b)
#define MK_PACKED_BY_SIGN(NAME, SUFFIX, OPERATION) \
  MK_PACKED(NAME##s##SUFFIX, signed, OPERATION)    \
  MK_PACKED(NAME##u##SUFFIX, unsigned, OPERATION)
// Where the comparison holds, cmp sets all of a part's bits, and set only the lowest.
#define MK_PACKED_COMPARISON(NAME, SIGN, OPERATION) \
  MK_PACKED(cmp##NAME, SIGN, OPERATION)             \
  MK_PACKED_FUNCTION(set##NAME, SIGN, (unsigned a, unsigned b), OPERATION, a, b, 1)
#define MK_PACKED_ORDER(NAME, OPERATION)           \
  MK_PACKED_COMPARISON(NAME##s, signed, OPERATION) \
  MK_PACKED_COMPARISON(NAME##u, unsigned, OPERATION)

MK_PACKED_UNARY(abs, Distance)
MK_PACKED_UNARY(absss, AbsSaturated)
MK_PACKED_UNARY(neg, Sub)
MK_PACKED_UNARY(negss, SubSaturated)
MK_PACKED(add, unsigned, Add)
MK_PACKED(sub, unsigned, Sub)
MK_PACKED(haddu, unsigned, HalfSum)
MK_PACKED_BY_SIGN(add, s, AddSaturated)
MK_PACKED_BY_SIGN(sub, s, SubSaturated)
MK_PACKED_BY_SIGN(absdiff, , Distance)
MK_PACKED_BY_SIGN(avg, , Average)
MK_PACKED_BY_SIGN(min, , Min)
MK_PACKED_BY_SIGN(max, , Max)
MK_PACKED_COMPARISON(eq, unsigned, Equal)
MK_PACKED_COMPARISON(ne, unsigned, Unequal)
MK_PACKED_ORDER(lt, Less)
MK_PACKED_ORDER(le, AtMost)
MK_PACKED_ORDER(gt, More)
MK_PACKED_ORDER(ge, AtLeast)

// The sum of the parts' distances.
#define MK_PACKED_SAD(LETTER, SIGN)                                     \
  template <class T = SIGN char>                                        \
  unsigned __vsad##LETTER##4(unsigned a, unsigned b) {                  \
    return __dp4a(__vabsdiff##LETTER##4 < T > (a, b), 0x01010101u, 0u); \
  }                                                                     \
  template <class T = SIGN short>                                       \
  unsigned __vsad##LETTER##2(unsigned a, unsigned b) {                  \
    return __dp2a_lo(__vabsdiff##LETTER##2 < T > (a, b), 0x0101u, 0u);  \
  }
MK_PACKED_SAD(s, signed)
MK_PACKED_SAD(u, unsigned)
