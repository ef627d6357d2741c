// Between float and the bits of a 16-bit float. These use integer arithmetic, since not
// every processor has instructions for them. The X-ray leaves functions named mk_*
// alone, so it does not take their insides for a kernel's own arithmetic.
#pragma once

extern "C" {
inline float mk_half_to_float(unsigned short bits) {
  unsigned sign = unsigned(bits & 0x8000) << 16;
  unsigned rest = unsigned(bits & 0x7fff) << 13;
  // Infinity or NaN.
  if ((bits & 0x7c00) == 0x7c00) return __uint_as_float(sign | 0x7f800000 | rest);
  if ((bits & 0x7c00) == 0)
    return __uint_as_float(sign | __float_as_uint((bits & 0x3ff) * 0x1p-24f));
  // 112 is the difference of the exponent biases.
  return __uint_as_float(sign | (rest + (112u << 23)));
}

inline unsigned short mk_float_to_half(float x) {
  unsigned sign = __float_as_uint(x) >> 16 & 0x8000;
  unsigned rest = __float_as_uint(x) & 0x7fffffff;
  if (x != x) return 0x7fff;
  if (fabsf(x) >= 65520) return sign | 0x7c00;
  if (fabsf(x) < 0x1p-14f) return sign | (unsigned)rintf(fabsf(x) * 0x1p24f);
  // To nearest, ties to even.
  return sign | (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
}

inline float mk_bfloat16_to_float(unsigned short bits) {
  return __uint_as_float(unsigned(bits) << 16);
}

inline unsigned short mk_float_to_bfloat16(float x) {
  unsigned bits = __float_as_uint(x);
  // To nearest, ties to even.
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
}
