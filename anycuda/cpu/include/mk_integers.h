// The integer intrinsics, with each of CUDA's signed and unsigned overloads.
#pragma once

inline int __popc(unsigned x) {
  return __builtin_popcount(x);
}
inline int __popcll(mk::u64 x) {
  return __builtin_popcountll(x);
}
inline int __clz(int x) {
  return x ? __builtin_clz(x) : 32;
}
inline int __clzll(long long x) {
  return x ? __builtin_clzll(x) : 64;
}
inline int __ffs(int x) {
  return __builtin_ffs(x);
}
inline int __ffsll(long long x) {
  return __builtin_ffsll(x);
}
inline unsigned __brev(unsigned x) {
  return __builtin_bitreverse32(x);
}
inline mk::u64 __brevll(mk::u64 x) {
  return __builtin_bitreverse64(x);
}
inline unsigned __sad(int a, int b, unsigned sum) {
  return sum + max(a, b) - min(a, b);
}
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) {
  return sum + max(a, b) - min(a, b);
}
inline int __mulhi(int a, int b) {
  return (long long)a * b >> 32;
}
inline unsigned __umulhi(unsigned a, unsigned b) {
  return (mk::u64)a * b >> 32;
}
inline long long __mul64hi(long long a, long long b) {
  return (__int128)a * b >> 64;
}
inline mk::u64 __umul64hi(mk::u64 a, mk::u64 b) {
  return (unsigned __int128)a * b >> 64;
}
inline int __mul24(int a, int b) {
  return (unsigned)(a << 8 >> 8) * (b << 8 >> 8);
}
inline unsigned __umul24(unsigned a, unsigned b) {
  return (a & 0xffffff) * (b & 0xffffff);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return ((mk::u64)high << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return ((mk::u64)high << 32 | low) >> by % 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return by < 32 ? __funnelshift_l(low, high, by) : low;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
  return by < 32 ? __funnelshift_r(low, high, by) : high;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  mk::u64 bytes = (mk::u64)high << 32 | low;
  auto pick = [=](int place) {
    return unsigned(bytes >> 8 * (selector >> 4 * place & 7) & 255) << 8 * place;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

// Averages, whose sums cannot overflow. Those with an r round up.
inline int __hadd(int a, int b) {
  return ((long long)a + b) >> 1;
}
inline int __rhadd(int a, int b) {
  return ((long long)a + b + 1) >> 1;
}
inline unsigned __uhadd(unsigned a, unsigned b) {
  return ((mk::u64)a + b) >> 1;
}
inline unsigned __urhadd(unsigned a, unsigned b) {
  return ((mk::u64)a + b + 1) >> 1;
}

// Dot products of small integers, which come as vectors or packed in a word. The sum
// wraps round.
#define MK_DOT_PRODUCTS(T, BYTES, SHORTS)                                           \
  inline T __dp4a(BYTES a, BYTES b, T sum) {                                        \
    return unsigned(sum) + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;           \
  }                                                                                 \
  inline T __dp2a_lo(SHORTS a, BYTES b, T sum) {                                    \
    return unsigned(sum) + a.x * b.x + a.y * b.y;                                   \
  }                                                                                 \
  inline T __dp2a_hi(SHORTS a, BYTES b, T sum) {                                    \
    return unsigned(sum) + a.x * b.z + a.y * b.w;                                   \
  }                                                                                 \
  inline T __dp4a(T a, T b, T sum) {                                                \
    return __dp4a(__builtin_bit_cast(BYTES, a), __builtin_bit_cast(BYTES, b), sum); \
  }                                                                                 \
  inline T __dp2a_lo(T a, T b, T sum) {                                             \
    return __dp2a_lo(__builtin_bit_cast(SHORTS, a), __builtin_bit_cast(BYTES, b),   \
                     sum);                                                          \
  }                                                                                 \
  inline T __dp2a_hi(T a, T b, T sum) {                                             \
    return __dp2a_hi(__builtin_bit_cast(SHORTS, a), __builtin_bit_cast(BYTES, b),   \
                     sum);                                                          \
  }
MK_DOT_PRODUCTS(int, char4, short2)
MK_DOT_PRODUCTS(unsigned, uchar4, ushort2)
