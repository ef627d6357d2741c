// The rarer functions of a 16-bit float type H and its pair H2: other roundings, limits
// and kinds of comparison. Reading them takes time, so compiler.py leaves them out of a
// source that names none.
#pragma once

// Uses a macro for each rounding: its suffix, its name, and its function to whole
// numbers.
#define MK_16_ROUNDINGS(MACRO, ...)           \
  MACRO(rn, mk::kToEven, rintf, __VA_ARGS__)  \
  MACRO(rz, mk::kToZero, truncf, __VA_ARGS__) \
  MACRO(ru, mk::kUp, ceilf, __VA_ARGS__)      \
  MACRO(rd, mk::kDown, floorf, __VA_ARGS__)
#define MK_16_FROM(SUFFIX, WAY, ROUND, H, WORD, EXPONENT_BITS, NAME, T)     \
  template <class R = H>                                                    \
  R __##NAME##2##WORD##_##SUFFIX(T x) {                                     \
    return R(mk_rounded(x, EXPONENT_BITS, 15 - EXPONENT_BITS, WAY, false)); \
  }
#define MK_16_TO(SUFFIX, WAY, ROUND, H, WORD, NAME, T) \
  template <class R = T>                               \
  R __##WORD##2##NAME##_##SUFFIX(H a) {                \
    return mk::to_integer<R>(ROUND(float(a)));         \
  }
#define MK_16_INTEGER(H, WORD, EXPONENT_BITS, NAME, T)         \
  MK_16_ROUNDINGS(MK_16_FROM, H, WORD, EXPONENT_BITS, NAME, T) \
  MK_16_ROUNDINGS(MK_16_TO, H, WORD, NAME, T)

// Defines __hNAME##SUFFIX for H, and __hNAME##2##SUFFIX for H2.
#define MK_16_BINARY(H, H2, NAME, SUFFIX, ...)                               \
  template <class R = H>                                                     \
  R __h##NAME##SUFFIX(H a, H b) {                                            \
    return __VA_ARGS__;                                                      \
  }                                                                          \
  template <class R = H>                                                     \
  H2 __h##NAME##2##SUFFIX(H2 a, H2 b) {                                      \
    return {__h##NAME##SUFFIX<R>(a.x, b.x), __h##NAME##SUFFIX<R>(a.y, b.y)}; \
  }
#define MK_16_FMA(H, H2, SUFFIX, ...)                                            \
  template <class R = H>                                                         \
  R __hfma##SUFFIX(H a, H b, H c) {                                              \
    float x = __hfma(a, b, c);                                                   \
    return __VA_ARGS__;                                                          \
  }                                                                              \
  template <class R = H>                                                         \
  H2 __hfma2##SUFFIX(H2 a, H2 b, H2 c) {                                         \
    return {__hfma##SUFFIX<R>(a.x, b.x, c.x), __hfma##SUFFIX<R>(a.y, b.y, c.y)}; \
  }
#define MK_16_OPERATION(H, H2, NAME)              \
  MK_16_BINARY(H, H2, NAME, _rn, __h##NAME(a, b)) \
  MK_16_BINARY(H, H2, NAME, _sat, __saturatef(__h##NAME(a, b)))

// A pair is compared into a mask, or into whether both halves pass. A name with a u
// also passes a NaN.
#define MK_16_PAIR_TESTS(H2, NAME)                                            \
  MK_WEAK bool __hb##NAME##2(H2 a, H2 b) {                                    \
    return __h##NAME(a.x, b.x) && __h##NAME(a.y, b.y);                        \
  }                                                                           \
  MK_WEAK unsigned __h##NAME##2_mask(H2 a, H2 b) {                            \
    return __h##NAME(a.x, b.x) * 0xffffu | __h##NAME(a.y, b.y) * 0xffff0000u; \
  }
#define MK_16_TESTS(H, H2, NAME)                                   \
  MK_WEAK bool __h##NAME##u(H a, H b) {                            \
    return __h##NAME(a, b) || __hisnan(a) || __hisnan(b);          \
  }                                                                \
  template <class R = H>                                           \
  H2 __h##NAME##u2(H2 a, H2 b) {                                   \
    return {R(__h##NAME##u(a.x, b.x)), R(__h##NAME##u(a.y, b.y))}; \
  }                                                                \
  MK_16_PAIR_TESTS(H2, NAME)                                       \
  MK_16_PAIR_TESTS(H2, NAME##u)

#ifdef MK_COMMON_FORMS_ONLY
#define MK_16_FORMS(...)
#else
#define MK_16_FORMS(H, H2, WORD, EXPONENT_BITS)                                     \
  MK_16_FROM(rz, mk::kToZero, , H, WORD, EXPONENT_BITS, float, float)               \
  MK_16_FROM(ru, mk::kUp, , H, WORD, EXPONENT_BITS, float, float)                   \
  MK_16_FROM(rd, mk::kDown, , H, WORD, EXPONENT_BITS, float, float)                 \
  MK_16_INTEGER(H, WORD, EXPONENT_BITS, short, short)                               \
  MK_16_INTEGER(H, WORD, EXPONENT_BITS, ushort, unsigned short)                     \
  MK_16_INTEGER(H, WORD, EXPONENT_BITS, int, int)                                   \
  MK_16_INTEGER(H, WORD, EXPONENT_BITS, uint, unsigned)                             \
  MK_16_INTEGER(H, WORD, EXPONENT_BITS, ll, long long)                              \
  MK_16_INTEGER(H, WORD, EXPONENT_BITS, ull, unsigned long long)                    \
  MK_16_TO(rz, , truncf, H, WORD, char, signed char)                                \
  MK_16_TO(rz, , truncf, H, WORD, uchar, unsigned char)                             \
  MK_16_OPERATION(H, H2, add)                                                       \
  MK_16_OPERATION(H, H2, sub)                                                       \
  MK_16_OPERATION(H, H2, mul)                                                       \
  MK_16_BINARY(H, H2, max, _nan, __hisnan(a) || __hisnan(b) ? a + b : __hmax(a, b)) \
  MK_16_BINARY(H, H2, min, _nan, __hisnan(a) || __hisnan(b) ? a + b : __hmin(a, b)) \
  MK_16_FMA(H, H2, _sat, __saturatef(x))                                            \
  MK_16_FMA(H, H2, _relu, x <= 0 ? 0.0f : x)                                        \
  MK_16_FUNCTION(H, H2, trunc)                                                      \
  MK_16_FUNCTION(H, H2, exp10)                                                      \
  MK_16_FUNCTION(H, H2, log10)                                                      \
  MK_16_TESTS(H, H2, eq)                                                            \
  MK_16_TESTS(H, H2, ne)                                                            \
  MK_16_TESTS(H, H2, lt)                                                            \
  MK_16_TESTS(H, H2, le)                                                            \
  MK_16_TESTS(H, H2, gt)                                                            \
  MK_16_TESTS(H, H2, ge)                                                            \
  template <class R = H>                                                            \
  H2 __hisnan2(H2 a) {                                                              \
    return {R(__hisnan(a.x)), R(__hisnan(a.y))};                                    \
  }                                                                                 \
  MK_WEAK H htanh_approx(H a) {                                                     \
    return htanh(a);                                                                \
  }                                                                                 \
  MK_WEAK H2 h2tanh_approx(H2 a) {                                                  \
    return h2tanh(a);                                                               \
  }
#endif
