// From packed codes to the pairs of 16-bit numbers that an mma takes, in registers.
//
// A conversion from an integer is slow. But in float16, 1024 + code is a number whose
// low bits are the code, and in bfloat16 128 + code is. So a mask and an `or` make two
// at once.
#pragma once
#include "../codes.cuh"
#include "mma.cuh"

constexpr bool IS_HALF = std::is_same_v<T, half>;
using Pair = std::conditional_t<IS_HALF, half2, nv_bfloat162>;
constexpr float BASE = IS_HALF ? 1024 : BITS == 4 ? 128 : 0;

// A byte does not fit below a bfloat16's 128. But on its own it is a subnormal number,
// code * 2^-133, and the largest factor there is brings that to code / SHRINK.
constexpr float SHRINK = BITS == 8 && !IS_HALF ? 64 : 1;

__device__ inline Pair pair_from(float first, float second) {
  return {T(first), T(second)};
}

// (word & mask) | base, in one instruction.
__device__ inline unsigned and_or(unsigned word, unsigned mask, unsigned base) {
  unsigned result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;"
      : "=r"(result)
      : "r"(word), "r"(mask), "r"(base));
  return result;
}

// The lowest code in each half of the word.
__device__ inline unsigned nibbles(unsigned word) {
  return and_or(word, 0x000f000f, IS_HALF ? 0x64006400 : 0x43004300);
}

// Two neighbouring codes of 8 bits.
__device__ inline unsigned bytes(unsigned word, int first) {
  unsigned pair = __byte_perm(word, IS_HALF ? 0x64 : 0, 0x4140 + 0x0101 * first);
  if (IS_HALF) return pair;
  Pair codes = __hmul2(*(Pair*)&pair, pair_from(0x1p127f, 0x1p127f));
  return *(unsigned*)&codes;
}

// BASE + code / SHRINK, for eight codes.
__device__ inline uint4 raised_codes(const unsigned* words) {
  unsigned pairs[4];
  for (int i = 0; i < 4; i++) {
    pairs[i] = BITS == 4 ? nibbles(*words >> 4 * i) : bytes(words[i / 2], i % 2 * 2);
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

// Eight inputs, in the order of those codes. With four bits that is 0, 4, 1, 5, 2, 6,
// 3, 7.
__device__ inline uint4 paired(uint4 x) {
  if (BITS == 8) return x;
  return {__byte_perm(x.x, x.z, 0x5410), __byte_perm(x.x, x.z, 0x7632),
          __byte_perm(x.y, x.w, 0x5410), __byte_perm(x.y, x.w, 0x7632)};
}
