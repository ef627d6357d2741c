// A softmax with one instruction fewer for each score, for the two highest rungs.
//
// `factor * (score - largest)` is a subtraction and a multiplication. With a `largest`
// that has been multiplied already, `factor * score - largest` is one multiply-add.
#pragma once
#include "warp_queries.cuh"

// The price is that `largest` is rounded, so the best key's weight is not quite 1. That
// cancels in the end, but from here on the weight could overflow 16 bits, or vanish.
constexpr float HUGE_SCORE = 1 << 28;

// The next power of two above x. A product with it is never rounded.
__device__ inline float power_of_two_above(float x) {
  constexpr unsigned EXPONENT_BITS = 0x7f800000;
  return __uint_as_float(__float_as_uint(2 * x) & EXPONENT_BITS);
}

struct FastWarpQueries : WarpQueries {
  // Updates a row's `largest`, and returns the factor to use for its scores.
  __device__ float update_largest(int strip, int lower, float factor) {
    float best = scores[strip][0][2 * lower];
#pragma unroll
    for (int key = 0; key < BN; key += 8) {
      float* two = &scores[strip][key / 8][2 * lower];
      best = fmaxf(best, fmaxf(two[0], two[1]));
    }
    best = warp_max(best, 4);
    // Huge floats lie so far apart that only the best score, and its equals, get any
    // weight. So a larger factor changes nothing.
    if (fabsf(factor * best) >= HUGE_SCORE) factor = power_of_two_above(factor);
    float new_largest = fmaxf(largest[strip][lower], factor * best);
    correction[strip][lower] = two_to_the(largest[strip][lower] - new_largest);
    largest[strip][lower] = new_largest;
    total[strip][lower] *= correction[strip][lower];
    return factor;
  }

  __device__ void scores_to_weights(int strip, int lower, float factor) {
#pragma unroll
    for (int key = 0; key < BN; key += 8) {
      float* two = &scores[strip][key / 8][2 * lower];
      two[0] = two_to_the(fmaf(factor, two[0], -largest[strip][lower]));
      two[1] = two_to_the(fmaf(factor, two[1], -largest[strip][lower]));
      total[strip][lower] += two[0] + two[1];
    }
  }

  __device__ void softmax(float scale) {
    // In a tile this short, the test for huge scores costs more than is saved.
    if (BN <= 32) return WarpQueries::softmax(scale);
    // All the maxima come first, so that their shuffles overlap.
    float factors[2 * STRIPS];
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
      factors[row] = update_largest(row / 2, row % 2, scale * LOG2_E);
    }
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++) {
      scores_to_weights(row / 2, row % 2, factors[row]);
    }
  }
};
