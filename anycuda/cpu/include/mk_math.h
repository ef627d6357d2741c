// The math library. A transcendental function is the host's, in double precision and
// rounded once, so a float result is the same on every operating system.
#pragma once

namespace mk {
template <bool Condition, class T>
struct If {};
template <class T>
struct If<true, T> {
  using type = T;
};
template <class T, class Result>
using IfInteger = typename If<__is_integral(T), Result>::type;
}  // namespace mk

// A template gives way to a source's own function of the same name and types, such as
// its own max(int, int).
#define MK_WEAK template <int = 0>

#ifdef MK_PROGRAM
namespace mk {
template <class... T>
using IfNumbers = typename If<(__is_arithmetic(T) && ...), int>::type;
template <class A, class B>
using IfMixed = typename If<!__is_same(A, B) || __is_integral(A), int>::type;
}  // namespace mk

// With nvcc, as in C++, a function of integers or of mixed types works in double.
#define MK_OF_AN_INTEGER(NAME)                  \
  template <class T, mk::IfInteger<T, int> = 0> \
  double NAME(T x) {                            \
    return NAME(double(x));                     \
  }
#define MK_OF_TWO_TYPES(NAME)                                                 \
  template <class A, class B, mk::IfNumbers<A, B> = 0, mk::IfMixed<A, B> = 0> \
  double NAME(A a, B b) {                                                     \
    return NAME(double(a), double(b));                                        \
  }
#else
#define MK_OF_AN_INTEGER(NAME)
#define MK_OF_TWO_TYPES(NAME)
#endif

// Defines NAME for double and float, and NAMEf, from an expression in the double x (and
// y). As everywhere in this folder, the overloads are CUDA's own: lenient.h adds the
// others, for both back ends.
#define MK_UNARY(NAME, ...)        \
  inline double NAME(double x) {   \
    return __VA_ARGS__;            \
  }                                \
  inline float NAME##f(float x) {  \
    return (float)NAME((double)x); \
  }                                \
  inline float NAME(float x) {     \
    return NAME##f(x);             \
  }                                \
  MK_OF_AN_INTEGER(NAME)
#define MK_BINARY(NAME, ...)                  \
  inline double NAME(double x, double y) {    \
    return __VA_ARGS__;                       \
  }                                           \
  inline float NAME##f(float x, float y) {    \
    return (float)NAME((double)x, (double)y); \
  }                                           \
  inline float NAME(float x, float y) {       \
    return NAME##f(x, y);                     \
  }                                           \
  MK_OF_TWO_TYPES(NAME)
#define MK_HOST_UNARY(NAME)                   \
  extern "C" double mk_import_##NAME(double); \
  MK_UNARY(NAME, mk_import_##NAME(x))
#define MK_HOST_BINARY(NAME)                          \
  extern "C" double mk_import_##NAME(double, double); \
  MK_BINARY(NAME, mk_import_##NAME(x, y))

MK_HOST_UNARY(exp)
MK_HOST_UNARY(exp2)
MK_HOST_UNARY(expm1)
MK_HOST_UNARY(log)
MK_HOST_UNARY(log2)
MK_HOST_UNARY(log10)
MK_HOST_UNARY(log1p)
MK_HOST_UNARY(sin)
MK_HOST_UNARY(cos)
MK_HOST_UNARY(tan)
MK_HOST_UNARY(asin)
MK_HOST_UNARY(acos)
MK_HOST_UNARY(atan)
MK_HOST_UNARY(sinh)
MK_HOST_UNARY(cosh)
MK_HOST_UNARY(tanh)
MK_HOST_UNARY(asinh)
MK_HOST_UNARY(acosh)
MK_HOST_UNARY(atanh)
MK_HOST_UNARY(erf)
MK_HOST_UNARY(erfc)
MK_HOST_UNARY(lgamma)
MK_HOST_UNARY(tgamma)
MK_HOST_UNARY(cbrt)
MK_HOST_UNARY(round)
MK_HOST_BINARY(pow)
MK_HOST_BINARY(atan2)
MK_HOST_BINARY(hypot)
MK_HOST_BINARY(fmod)
MK_HOST_BINARY(remainder)

MK_UNARY(sqrt, __builtin_sqrt(x))
MK_UNARY(rsqrt, 1 / __builtin_sqrt(x))
MK_UNARY(fabs, __builtin_fabs(x))
MK_UNARY(floor, __builtin_floor(x))
MK_UNARY(ceil, __builtin_ceil(x))
MK_UNARY(trunc, __builtin_trunc(x))
MK_UNARY(rint, __builtin_rint(x))
MK_UNARY(nearbyint, __builtin_rint(x))
MK_UNARY(exp10, pow(10.0, x))
MK_UNARY(normcdf, erfc(-x * 0.70710678118654752440) / 2)
// Their zeros are exact, though pi is not.
MK_UNARY(sinpi, x == rint(x) && !__builtin_isinf(x)
                    ? __builtin_copysign(0, x)
                    : sin(remainder(x, 2.0) * 3.14159265358979323846))
MK_UNARY(cospi, sin((0.5 - fabs(remainder(x, 2.0))) * 3.14159265358979323846))
// A GPU takes -0 to be less than +0.
MK_BINARY(fmax, x > y || y != y || (x == y && __builtin_signbit(y)) ? x : y)
MK_BINARY(fmin, x < y || y != y || (x == y && __builtin_signbit(x)) ? x : y)
MK_BINARY(copysign, __builtin_copysign(x, y))
MK_BINARY(fdim, x <= y ? 0 : x - y)
#ifndef MK_PROGRAM
MK_WEAK double copysign(float x, double y) {
  return copysign((double)x, y);
}
MK_WEAK double copysign(double x, float y) {
  return copysign(x, (double)y);
}
#endif

#ifdef MK_HAS_FMA
inline float fmaf(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}
inline double fma(double a, double b, double c) {
  return __builtin_fma(a, b, c);
}
#else
extern "C" float mk_import_fmaf(float, float, float);
extern "C" double mk_import_fma(double, double, double);
inline float fmaf(float a, float b, float c) {
  return mk_import_fmaf(a, b, c);
}
inline double fma(double a, double b, double c) {
  return mk_import_fma(a, b, c);
}
#endif
inline float fma(float a, float b, float c) {
  return fmaf(a, b, c);
}

extern "C" double mk_import_ldexp(double, int);
extern "C" double mk_import_frexp(double, int*);
inline double ldexp(double x, int exponent) {
  return mk_import_ldexp(x, exponent);
}
inline float ldexpf(float x, int exponent) {
  return ldexp((double)x, exponent);
}
MK_WEAK float ldexp(float x, int exponent) {
  return ldexpf(x, exponent);
}
inline float scalbnf(float x, int exponent) {
  return ldexp(x, exponent);
}
inline double frexp(double x, int* exponent) {
  int found;
  x = mk_import_frexp(x, &found);
  *exponent = found;
  return x;
}
inline float frexpf(float x, int* exponent) {
  return frexp((double)x, exponent);
}
MK_WEAK float frexp(float x, int* exponent) {
  return frexpf(x, exponent);
}
inline double modf(double x, double* whole) {
  *whole = trunc(x);
  return copysign(x == *whole ? 0 : x - *whole, x);
}
inline float modff(float x, float* whole) {
  *whole = truncf(x);
  return copysignf(x == *whole ? 0 : x - *whole, x);
}
inline void sincos(double x, double* sine, double* cosine) {
  *sine = sin(x);
  *cosine = cos(x);
}
inline void sincosf(float x, float* sine, float* cosine) {
  *sine = sinf(x);
  *cosine = cosf(x);
}
MK_WEAK void sincos(float x, float* sine, float* cosine) {
  sincosf(x, sine, cosine);
}
MK_WEAK float modf(float x, float* whole) {
  return modff(x, whole);
}
inline long lrintf(float x) {
  return rintf(x);
}
inline long lroundf(float x) {
  return roundf(x);
}
inline long lrint(double x) {
  return rint(x);
}
inline long lround(double x) {
  return round(x);
}
inline long long llrintf(float x) {
  return rintf(x);
}
inline long long llroundf(float x) {
  return roundf(x);
}
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = sinpif(x);
  *cosine = cospif(x);
}
inline float norm3df(float x, float y, float z) {
  return hypot(hypot((double)x, (double)y), (double)z);
}
inline float rnorm3df(float x, float y, float z) {
  return 1 / hypot(hypot((double)x, (double)y), (double)z);
}
inline float nanf(const char*) {
  return __builtin_nanf("");
}

#define MK_TEST(NAME, ...)     \
  MK_WEAK bool NAME(float x) { \
    return __VA_ARGS__;        \
  }                            \
  inline bool NAME(double x) { \
    return __VA_ARGS__;        \
  }
MK_TEST(isnan, x != x)
MK_TEST(isinf, __builtin_isinf(x))
MK_TEST(isfinite, __builtin_isfinite(x))
MK_TEST(signbit, __builtin_signbit(x))

#define MK_MIN_MAX(A, B)       \
  MK_WEAK auto min(A a, B b) { \
    return a < b ? a : b;      \
  }                            \
  MK_WEAK auto max(A a, B b) { \
    return a > b ? a : b;      \
  }
#define MK_INTEGER_MATH(T)           \
  MK_MIN_MAX(T, T)                   \
  MK_MIN_MAX(unsigned T, unsigned T) \
  MK_MIN_MAX(T, unsigned T)          \
  MK_MIN_MAX(unsigned T, T)          \
  MK_WEAK T abs(T x) {               \
    return x < 0 ? -x : x;           \
  }
MK_INTEGER_MATH(int)
MK_INTEGER_MATH(long)
MK_INTEGER_MATH(long long)
#define MK_REAL_MIN_MAX(R, A, B) \
  MK_WEAK R min(A a, B b) {      \
    return fmin(R(a), R(b));     \
  }                              \
  MK_WEAK R max(A a, B b) {      \
    return fmax(R(a), R(b));     \
  }
MK_REAL_MIN_MAX(float, float, float)
MK_REAL_MIN_MAX(double, double, double)
MK_REAL_MIN_MAX(double, float, double)
MK_REAL_MIN_MAX(double, double, float)
inline float abs(float x) {
  return fabsf(x);
}
inline double abs(double x) {
  return fabs(x);
}
inline long labs(long x) {
  return abs(x);
}
inline long long llabs(long long x) {
  return abs(x);
}
inline unsigned umin(unsigned a, unsigned b) {
  return min(a, b);
}
inline unsigned umax(unsigned a, unsigned b) {
  return max(a, b);
}

// The GPU's fast approximations. They are more exact here, but have the same limits.
inline float __expf(float x) {
  return expf(x);
}
inline float __exp10f(float x) {
  return exp10f(x);
}
inline float __logf(float x) {
  return logf(x);
}
inline float __log2f(float x) {
  return log2f(x);
}
inline float __log10f(float x) {
  return log10f(x);
}
// A GPU first turns the angle into a count of circles, in a float that it rounds
// towards zero. So a large angle loses its digits.
extern "C" inline double mk_coarse_angle(float x) {
  if (!__builtin_isfinite(x)) return x;
  double exact = x * double(0.15915494f);
  constexpr mk::u64 kBitsOfAFloat = ~0ull << 29;
  double circles =
      __builtin_bit_cast(double, __builtin_bit_cast(mk::u64, exact) & kBitsOfAFloat);
  return __builtin_copysign(circles - __builtin_trunc(circles), x) * 6.283185307179586;
}
inline float __sinf(float x) {
  return sin(mk_coarse_angle(x));
}
inline float __cosf(float x) {
  return cos(mk_coarse_angle(x));
}
inline float __tanf(float x) {
  return tan(mk_coarse_angle(x));
}
inline float __tanhf(float x) {
  return tanhf(x);
}
// So a negative x gives NaN, and so does 0 to the power 0.
inline float __powf(float x, float y) {
  return exp2f(y * log2f(x));
}
inline void __sincosf(float x, float* sine, float* cosine) {
  *sine = __sinf(x);
  *cosine = __cosf(x);
}
// A GPU multiplies by 1 / y, and takes that for 0 if it is subnormal.
inline float __fdividef(float x, float y) {
  return x / (fabsf(y) > 0x1p126f ? copysignf(__builtin_inff(), y) : y);
}
inline float fdividef(float x, float y) {
  return x / y;
}
inline float __saturatef(float x) {
  return fminf(fmaxf(x, 0), 1);
}

#pragma clang fp contract(off)  // These promise one rounding each.
inline float __fadd_rn(float x, float y) {
  return x + y;
}
inline float __fsub_rn(float x, float y) {
  return x - y;
}
inline float __fmul_rn(float x, float y) {
  return x * y;
}
inline float __fdiv_rn(float x, float y) {
  return x / y;
}
#pragma clang fp contract(fast)
inline float __fmaf_rn(float a, float b, float c) {
  return fmaf(a, b, c);
}
inline float __frcp_rn(float x) {
  return 1 / x;
}
inline float __fsqrt_rn(float x) {
  return sqrtf(x);
}
inline float __frsqrt_rn(float x) {
  return rsqrtf(x);
}

inline int __float_as_int(float x) {
  return __builtin_bit_cast(int, x);
}
inline unsigned __float_as_uint(float x) {
  return __builtin_bit_cast(unsigned, x);
}
inline float __int_as_float(int x) {
  return __builtin_bit_cast(float, x);
}
inline float __uint_as_float(unsigned x) {
  return __builtin_bit_cast(float, x);
}
inline long long __double_as_longlong(double x) {
  return __builtin_bit_cast(long long, x);
}
inline double __longlong_as_double(long long x) {
  return __builtin_bit_cast(double, x);
}
#define MK_TO_INTEGER(NAME, T)            \
  inline T __float2##NAME##_rn(float x) { \
    return rintf(x);                      \
  }                                       \
  inline T __float2##NAME##_rz(float x) { \
    return x;                             \
  }                                       \
  inline T __float2##NAME##_rd(float x) { \
    return floorf(x);                     \
  }                                       \
  inline T __float2##NAME##_ru(float x) { \
    return ceilf(x);                      \
  }                                       \
  inline float __##NAME##2float_rn(T x) { \
    return x;                             \
  }
MK_TO_INTEGER(int, int)
MK_TO_INTEGER(uint, unsigned)
MK_TO_INTEGER(ll, long long)
MK_TO_INTEGER(ull, mk::u64)
inline float __double2float_rn(double x) {
  return x;
}
