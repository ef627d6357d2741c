// Sums and exponentials for the CPU device's kernels, in forms that a compiler can
// vectorise.
#pragma once

// A compiler may not reorder a sum of floats. So to fill a vector register, a sum is
// kept in this many parts.
constexpr int LANES = 8;

struct LaneSums {
  float at[LANES] = {};

  __device__ float sum() const {
    float sum = at[0];
    for (int lane = 1; lane < LANES; lane++) {
      sum += at[lane];
    }
    return sum;
  }
};

// Adds up term(i) for each i below `count`.
template <class Term>
__device__ LaneSums lane_sums(int count, Term term) {
  LaneSums sums;
  int i = 0;
  for (; i + LANES <= count; i += LANES) {
    for (int lane = 0; lane < LANES; lane++) {
      sums.at[lane] += term(i + lane);
    }
  }
  for (; i < count; i++) {
    sums.at[0] += term(i);
  }
  return sums;
}

// exp(x) for x <= 0, to about a float's last bit. Below -87 it is 0, and NaN stays NaN.
// `expf` would be a call to the C library for each element.
__device__ inline float exp_of_negative(float x) {
  constexpr float LOG2_E = 1.44269504f;
  // ln 2 in two parts. The first is short, so that its product with n is exact.
  constexpr float LN2_HIGH = 0.693359375f;
  constexpr float LN2_LOW = -2.12194440e-4f;
  // Adding 1.5 * 2^23 rounds a float to a whole number, and leaves that in its low
  // bits.
  constexpr float ROUNDER = 12582912.0f;

  // exp(x) = 2^n exp(r), where r = x - n ln 2 is small enough for a Taylor series.
  bool is_tiny = x < -87.0f;
  x = is_tiny ? 0.0f : x;
  float rounded = x * LOG2_E + ROUNDER;
  float n = rounded - ROUNDER;
  float r = x - n * LN2_HIGH - n * LN2_LOW;
  float series = 1.0f / 5040;
  series = series * r + 1.0f / 720;
  series = series * r + 1.0f / 120;
  series = series * r + 1.0f / 24;
  series = series * r + 1.0f / 6;
  series = series * r + 1.0f / 2;
  series = series * r + 1;
  series = series * r + 1;
  float power_of_two = __uint_as_float((__float_as_uint(rounded) + 127) << 23);
  return is_tiny ? 0.0f : series * power_of_two;
}
