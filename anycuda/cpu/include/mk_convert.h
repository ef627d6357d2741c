// Between float and the bits of smaller floats. These use integer arithmetic, since not
// every processor has instructions for them, and only the compiler's built-in
// functions, so that a program's host code can call them too. The X-ray leaves
// functions named mk_* alone, so it does not take their insides for a kernel's own
// arithmetic.
#pragma once

#define MK_BITS(x) __builtin_bit_cast(unsigned, float(x))
#define MK_FLOAT(bits) __builtin_bit_cast(float, unsigned(bits))

namespace mk {
enum Rounding { kToEven, kToZero, kUp, kDown, kTiesAway };

// Rounds to an odd float when inexact, so that rounding again to 16 bits is as good as
// rounding once.
inline float round_to_odd(double x) {
  float near = x;
  if (near == x || x != x) return near;
  return MK_FLOAT((MK_BITS(near) - (__builtin_fabs(near) > __builtin_fabs(x))) | 1);
}
}  // namespace mk

extern "C" {
inline float mk_half_to_float(unsigned short bits) {
  unsigned sign = unsigned(bits & 0x8000) << 16;
  unsigned rest = unsigned(bits & 0x7fff) << 13;
  // Infinity or NaN.
  if ((bits & 0x7c00) == 0x7c00) return MK_FLOAT(sign | 0x7f800000 | rest);
  if ((bits & 0x7c00) == 0) return MK_FLOAT(sign | MK_BITS((bits & 0x3ff) * 0x1p-24f));
  // 112 is the difference of the exponent biases.
  return MK_FLOAT(sign | (rest + (112u << 23)));
}

inline unsigned short mk_float_to_half(float x) {
  unsigned sign = MK_BITS(x) >> 16 & 0x8000;
  unsigned rest = MK_BITS(x) & 0x7fffffff;
  float size = __builtin_fabsf(x);
  if (x != x) return 0x7fff;
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14f) return sign | (unsigned)__builtin_rintf(size * 0x1p24f);
  // To nearest, ties to even.
  return sign | (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
}

inline float mk_bfloat16_to_float(unsigned short bits) {
  return MK_FLOAT(unsigned(bits) << 16);
}

inline unsigned short mk_float_to_bfloat16(float x) {
  unsigned bits = MK_BITS(x);
  // To nearest, ties to even.
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline double mk_power_of_two(int exponent) {
  return __builtin_bit_cast(double, (1023ull + exponent) << 52);
}

// Rounds x to a number of a smaller format. One too large for it stays so, unless the
// rounding is towards zero or it `stays_finite`.
inline double mk_rounded(double x, int exponent_bits, int mantissa_bits,
                         mk::Rounding way, bool stays_finite) {
  if (x != x || (__builtin_isinf(x) && !stays_finite)) return x;
  double size = __builtin_fabs(x);
  int bias = (1 << (exponent_bits - 1)) - 1;
  int exponent = (__builtin_bit_cast(long long, size) >> 52) - 1023;
  double step =
      mk_power_of_two((exponent > -bias ? exponent : 1 - bias) - mantissa_bits);
  bool shrinks = way == mk::kToZero || way == (x < 0 ? mk::kUp : mk::kDown);
  double steps = __builtin_ceil(size / step);
  if (shrinks) steps = __builtin_floor(size / step);
  if (way == mk::kToEven) steps = __builtin_rint(size / step);
  if (way == mk::kTiesAway) steps = __builtin_floor(size / step + 0.5);
  size = steps * step;
  double largest = (2 - mk_power_of_two(-mantissa_bits)) * mk_power_of_two(bias);
  if (size > largest && (shrinks || stays_finite)) size = largest;
  return __builtin_copysign(size, x);
}

// An E5M2 is the top byte of a half. An E4M3 is the half of a 256th of it, less the
// exponent's top bit. It has no infinity, and only its last code is NaN.
inline float mk_fp8_to_float(unsigned char bits, bool is_e5m2) {
  if (is_e5m2) return mk_half_to_float(bits << 8);
  if ((bits & 0x7f) == 0x7f) return __builtin_nanf("");
  return mk_half_to_float((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
}

inline unsigned char mk_double_to_fp8(double x, bool is_e5m2, bool stays_finite) {
  if (x != x) return 0x7f;
  if (is_e5m2)
    return mk_float_to_half(mk_rounded(x, 5, 2, mk::kToEven, stays_finite)) >> 8;
  unsigned sign = __builtin_signbit(x) ? 0x80 : 0;
  double size = mk_rounded(__builtin_fabs(x), 4, 3, mk::kToEven, false);
  if (size > 448) return sign | (stays_finite ? 0x7e : 0x7f);
  return sign | mk_float_to_half(size / 256) >> 7;
}
}
