// The two 16-bit floating-point types have the same interface, so one macro defines
// each with its pair type. Arithmetic is done in wider precision and rounded once,
// which gives the GPU's results, but for rare ties in a fused multiply-add.
#pragma once
#include "mk_convert.h"
#include "mk_float16_forms.h"

namespace mk {
// A 16-bit float stops at the limits of a char or a short, where a float wraps round.
template <class T>
using IfNarrow =
    typename If<__is_integral(T) && sizeof(T) <= 2 && !__is_same(T, bool), T>::type;
template <class T>
T to_integer(float x) {
  if constexpr (sizeof(T) <= 2) {
    constexpr int kValues = 1 << 8 * sizeof(T);
    constexpr int kLowest = T(-1) < 0 ? -kValues / 2 : 0;
    constexpr int kHighest = kLowest + kValues - 1;
    return x < kLowest ? kLowest : x > kHighest ? kHighest : int(x);
  }
  return x;
}
}  // namespace mk

#define MK_16_ARITHMETIC(H, H2, NAME, OPERATOR)     \
  inline H __h##NAME(H a, H b) {                    \
    return H(float(a) OPERATOR float(b));           \
  }                                                 \
  inline H operator OPERATOR(H a, H b) {            \
    return __h##NAME(a, b);                         \
  }                                                 \
  inline H2 operator OPERATOR(H2 a, H2 b) {         \
    return {a.x OPERATOR b.x, a.y OPERATOR b.y};    \
  }                                                 \
  inline H& operator OPERATOR## = (H & a, H b) {    \
    return a = a OPERATOR b;                        \
  }                                                 \
  inline H2& operator OPERATOR## = (H2 & a, H2 b) { \
    return a = a OPERATOR b;                        \
  }
#define MK_16_COMPARISON(H, H2, NAME, OPERATOR)              \
  inline bool operator OPERATOR(H a, H b) {                  \
    return float(a) OPERATOR float(b);                       \
  }                                                          \
  inline bool __h##NAME(H a, H b) {                          \
    return a OPERATOR b && a == a && b == b;                 \
  }                                                          \
  inline H2 __h##NAME##2(H2 a, H2 b) {                       \
    return {H(__h##NAME(a.x, b.x)), H(__h##NAME(a.y, b.y))}; \
  }
#define MK_16_FUNCTION(H, H2, NAME)      \
  inline H h##NAME(H a) {                \
    return H(NAME##f(float(a)));         \
  }                                      \
  inline H2 h2##NAME(H2 a) {             \
    return {h##NAME(a.x), h##NAME(a.y)}; \
  }

// WORD is the type's name inside the names of its conversions: half or bfloat16.
#define MK_16_BIT_FLOAT(H, H2, WORD, FROM_FLOAT, TO_FLOAT)                       \
  struct alignas(2) H##_raw {                                                    \
    unsigned short x;                                                            \
  };                                                                             \
  struct alignas(4) H2##_raw {                                                   \
    unsigned short x, y;                                                         \
  };                                                                             \
  struct alignas(2) H {                                                          \
    unsigned short bits;                                                         \
    H() = default;                                                               \
    constexpr H(H##_raw raw) : bits(raw.x) {}                                    \
    H(float x) : bits(FROM_FLOAT(x)) {}                                          \
    H(double x) : H(mk::round_to_odd(x)) {}                                      \
    template <class T, class = mk::IfInteger<T, T>>                              \
    H(T x) : H(double(x)) {}                                                     \
    MK_WEAK H(const volatile H& other) : bits(other.bits) {}                     \
    MK_WEAK void operator=(H other) volatile { bits = other.bits; }              \
    operator H##_raw() const { return {bits}; }                                  \
    operator float() const { return TO_FLOAT(bits); }                            \
    template <class T, class = mk::IfNarrow<T>>                                  \
    operator T() const {                                                         \
      return mk::to_integer<T>(TO_FLOAT(bits));                                  \
    }                                                                            \
  };                                                                             \
  struct alignas(4) H2 {                                                         \
    H x, y;                                                                      \
    H2() = default;                                                              \
    H2(H2##_raw raw) : x(H##_raw{raw.x}), y(H##_raw{raw.y}) {}                   \
    operator H2##_raw() const { return {x.bits, y.bits}; }                       \
    constexpr H2(H x, H y) : x(x), y(y) {}                                       \
  };                                                                             \
  inline H __float2##WORD(float x) {                                             \
    return x;                                                                    \
  }                                                                              \
  inline H __float2##WORD##_rn(float x) {                                        \
    return x;                                                                    \
  }                                                                              \
  inline H __double2##WORD(double x) {                                           \
    return x;                                                                    \
  }                                                                              \
  inline float __##WORD##2float(H a) {                                           \
    return a;                                                                    \
  }                                                                              \
  inline unsigned short __##WORD##_as_ushort(H a) {                              \
    return a.bits;                                                               \
  }                                                                              \
  inline short __##WORD##_as_short(H a) {                                        \
    return a.bits;                                                               \
  }                                                                              \
  inline H __ushort_as_##WORD(unsigned short bits) {                             \
    return __builtin_bit_cast(H, bits);                                          \
  }                                                                              \
  inline H __short_as_##WORD(short bits) {                                       \
    return __builtin_bit_cast(H, bits);                                          \
  }                                                                              \
  inline H2 make_##WORD##2(H x, H y) {                                           \
    return {x, y};                                                               \
  }                                                                              \
  inline H2 __halves2##WORD##2(H x, H y) {                                       \
    return {x, y};                                                               \
  }                                                                              \
  inline H2 __##WORD##2##WORD##2(H a) {                                          \
    return {a, a};                                                               \
  }                                                                              \
  inline H2 __float2##WORD##2_rn(float x) {                                      \
    return {x, x};                                                               \
  }                                                                              \
  inline H2 __floats2##WORD##2_rn(float x, float y) {                            \
    return {x, y};                                                               \
  }                                                                              \
  inline H2 __float22##WORD##2_rn(float2 v) {                                    \
    return {v.x, v.y};                                                           \
  }                                                                              \
  inline float2 __##WORD##22float2(H2 a) {                                       \
    return {a.x, a.y};                                                           \
  }                                                                              \
  inline H __low2##WORD(H2 a) {                                                  \
    return a.x;                                                                  \
  }                                                                              \
  inline H __high2##WORD(H2 a) {                                                 \
    return a.y;                                                                  \
  }                                                                              \
  inline float __low2float(H2 a) {                                               \
    return a.x;                                                                  \
  }                                                                              \
  inline float __high2float(H2 a) {                                              \
    return a.y;                                                                  \
  }                                                                              \
  inline H2 __low2##WORD##2(H2 a) {                                              \
    return {a.x, a.x};                                                           \
  }                                                                              \
  inline H2 __high2##WORD##2(H2 a) {                                             \
    return {a.y, a.y};                                                           \
  }                                                                              \
  inline H2 __lows2##WORD##2(H2 a, H2 b) {                                       \
    return {a.x, b.x};                                                           \
  }                                                                              \
  inline H2 __highs2##WORD##2(H2 a, H2 b) {                                      \
    return {a.y, b.y};                                                           \
  }                                                                              \
  inline H2 __lowhigh2highlow(H2 a) {                                            \
    return {a.y, a.x};                                                           \
  }                                                                              \
  MK_16_ARITHMETIC(H, H2, add, +)                                                \
  MK_16_ARITHMETIC(H, H2, sub, -)                                                \
  MK_16_ARITHMETIC(H, H2, mul, *)                                                \
  MK_16_ARITHMETIC(H, H2, div, /)                                                \
  MK_16_COMPARISON(H, H2, eq, ==)                                                \
  MK_16_COMPARISON(H, H2, ne, !=)                                                \
  MK_16_COMPARISON(H, H2, lt, <)                                                 \
  MK_16_COMPARISON(H, H2, le, <=)                                                \
  MK_16_COMPARISON(H, H2, gt, >)                                                 \
  MK_16_COMPARISON(H, H2, ge, >=)                                                \
  MK_16_FUNCTION(H, H2, exp)                                                     \
  MK_16_FUNCTION(H, H2, exp2)                                                    \
  MK_16_FUNCTION(H, H2, log)                                                     \
  MK_16_FUNCTION(H, H2, log2)                                                    \
  MK_16_FUNCTION(H, H2, sqrt)                                                    \
  MK_16_FUNCTION(H, H2, rsqrt)                                                   \
  MK_16_FUNCTION(H, H2, sin)                                                     \
  MK_16_FUNCTION(H, H2, cos)                                                     \
  MK_16_FUNCTION(H, H2, tanh)                                                    \
  MK_16_FUNCTION(H, H2, floor)                                                   \
  MK_16_FUNCTION(H, H2, ceil)                                                    \
  MK_16_FUNCTION(H, H2, rint)                                                    \
  inline H hrcp(H a) {                                                           \
    return 1 / float(a);                                                         \
  }                                                                              \
  inline H2 h2rcp(H2 a) {                                                        \
    return {hrcp(a.x), hrcp(a.y)};                                               \
  }                                                                              \
  inline H2 __hadd2(H2 a, H2 b) {                                                \
    return a + b;                                                                \
  }                                                                              \
  inline H2 __hsub2(H2 a, H2 b) {                                                \
    return a - b;                                                                \
  }                                                                              \
  inline H2 __hmul2(H2 a, H2 b) {                                                \
    return a * b;                                                                \
  }                                                                              \
  inline H2 __h2div(H2 a, H2 b) {                                                \
    return a / b;                                                                \
  }                                                                              \
  MK_WEAK H operator+(H a) {                                                     \
    return a;                                                                    \
  }                                                                              \
  MK_WEAK bool operator==(H2 a, H2 b) {                                          \
    return a.x == b.x && a.y == b.y;                                             \
  }                                                                              \
  MK_WEAK bool operator!=(H2 a, H2 b) {                                          \
    return !(a == b);                                                            \
  }                                                                              \
  MK_WEAK H& operator++(H& a) {                                                  \
    return a += H(1.0f);                                                         \
  }                                                                              \
  MK_WEAK H& operator--(H& a) {                                                  \
    return a -= H(1.0f);                                                         \
  }                                                                              \
  MK_WEAK H operator++(H& a, int) {                                              \
    H old = a;                                                                   \
    ++a;                                                                         \
    return old;                                                                  \
  }                                                                              \
  MK_WEAK H operator--(H& a, int) {                                              \
    H old = a;                                                                   \
    --a;                                                                         \
    return old;                                                                  \
  }                                                                              \
  MK_SHUFFLES(H)                                                                 \
  MK_SHUFFLES(H2)                                                                \
  inline H __hfma(H a, H b, H c) {                                               \
    return double(float(a)) * float(b) + float(c);                               \
  }                                                                              \
  inline H2 __hfma2(H2 a, H2 b, H2 c) {                                          \
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};                       \
  }                                                                              \
  inline H __hneg(H a) {                                                         \
    return -float(a);                                                            \
  }                                                                              \
  inline H2 __hneg2(H2 a) {                                                      \
    return {__hneg(a.x), __hneg(a.y)};                                           \
  }                                                                              \
  inline H operator-(H a) {                                                      \
    return __hneg(a);                                                            \
  }                                                                              \
  inline H2 operator-(H2 a) {                                                    \
    return __hneg2(a);                                                           \
  }                                                                              \
  inline H __habs(H a) {                                                         \
    return fabsf(a);                                                             \
  }                                                                              \
  inline H2 __habs2(H2 a) {                                                      \
    return {__habs(a.x), __habs(a.y)};                                           \
  }                                                                              \
  inline H __hmax(H a, H b) {                                                    \
    return fmaxf(a, b);                                                          \
  }                                                                              \
  inline H __hmin(H a, H b) {                                                    \
    return fminf(a, b);                                                          \
  }                                                                              \
  inline H2 __hmax2(H2 a, H2 b) {                                                \
    return {__hmax(a.x, b.x), __hmax(a.y, b.y)};                                 \
  }                                                                              \
  inline H2 __hmin2(H2 a, H2 b) {                                                \
    return {__hmin(a.x, b.x), __hmin(a.y, b.y)};                                 \
  }                                                                              \
  inline bool __hisnan(H a) {                                                    \
    return a != a;                                                               \
  }                                                                              \
  inline int __hisinf(H a) {                                                     \
    return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0;                        \
  }                                                                              \
  inline H atomicAdd(H* address, H value) {                                      \
    auto add = [=](unsigned short old) {                                         \
      return (__ushort_as_##WORD(old) + value).bits;                             \
    };                                                                           \
    return __ushort_as_##WORD(mk::atomic_update((unsigned short*)address, add)); \
  }                                                                              \
  inline H2 atomicAdd(H2* address, H2 value) {                                   \
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};   \
  }
