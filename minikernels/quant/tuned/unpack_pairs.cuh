// From packed codes to the pairs of 16-bit numbers that an mma takes, in registers.
//
// A conversion from an integer is slow. But in float16, 1024 + code is a number whose
// low bits are the code, and in bfloat16 128 + code is. So a mask and an `or` make two
// at once.
#pragma once
#include "../codes.cuh"
#include "mma.cuh"

constexpr bool IS_HALF = std::is_same_v<T, half>;
constexpr float BASE = BITS == 8 ? 0 : IS_HALF ? 1024 : 128;

// The lowest code in each half of the word.
__device__ inline unsigned nibbles(unsigned word) {
  unsigned base = IS_HALF ? 0x64006400 : 0x43004300;
  unsigned pair;  // (word & 0x000f000f) | base, in one instruction.
  asm("lop3.b32 %0, %1, %2, %3, 0xea;"
      : "=r"(pair)
      : "r"(word), "r"(0x000f000f), "r"(base));
  return pair;
}

// Two neighbouring codes of 8 bits. They do not fit in a bfloat16's low bits, so the
// same trick is done in float32.
__device__ inline unsigned bytes(unsigned word, int first) {
  auto code = [=](int i) {
    return __uint_as_float(__byte_perm(word, 0x4B000000, 0x7440 + i)) - 0x1p23f;
  };
  return pair_of<T>(code(first), code(first + 1));
}

// BASE + code, for eight codes.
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
