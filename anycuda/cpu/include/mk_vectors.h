// float4 and its relatives, with CUDA's alignments.
#pragma once

#define MK_VECTORS(NAME, T)                                    \
  struct NAME##1 {                                             \
    T x;                                                       \
  };                                                           \
  struct alignas(2 * sizeof(T)) NAME##2 {                      \
    T x, y;                                                    \
  };                                                           \
  struct NAME##3 {                                             \
    T x, y, z;                                                 \
  };                                                           \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) NAME##4 { \
    T x, y, z, w;                                              \
  };                                                           \
  constexpr NAME##1 make_##NAME##1(T x) {                      \
    return {x};                                                \
  }                                                            \
  constexpr NAME##2 make_##NAME##2(T x, T y) {                 \
    return {x, y};                                             \
  }                                                            \
  constexpr NAME##3 make_##NAME##3(T x, T y, T z) {            \
    return {x, y, z};                                          \
  }                                                            \
  constexpr NAME##4 make_##NAME##4(T x, T y, T z, T w) {       \
    return {x, y, z, w};                                       \
  }
MK_VECTORS(char, signed char)
MK_VECTORS(uchar, unsigned char)
MK_VECTORS(short, short)
MK_VECTORS(ushort, unsigned short)
MK_VECTORS(int, int)
MK_VECTORS(uint, unsigned)
MK_VECTORS(long, long)
MK_VECTORS(ulong, unsigned long)
MK_VECTORS(longlong, long long)
MK_VECTORS(ulonglong, unsigned long long)
MK_VECTORS(float, float)
MK_VECTORS(double, double)
#undef MK_VECTORS

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

namespace mk {
// A parameter of type Same<T> converts to T and takes no part in deducing it.
template <class T>
struct Identity {
  using type = T;
};
template <class T>
using Same = typename Identity<T>::type;
}  // namespace mk
