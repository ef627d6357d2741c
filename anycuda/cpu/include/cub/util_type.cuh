// What CUB's classes share.
#pragma once
#include "version.cuh"

#define CUB_PTX_WARP_THREADS 32
#define CUB_MAX(a, b) ((b) > (a) ? (b) : (a))
#define CUB_MIN(a, b) ((b) < (a) ? (b) : (a))

namespace cub {
struct NullType {};

template <class K, class V>
struct KeyValuePair {
  using Key = K;
  using Value = V;
  Key key;
  Value value;
  KeyValuePair() = default;
  KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
};
}  // namespace cub

namespace mk {
// Room for N values, which shared memory can hold even if T has a constructor.
template <class T, int N>
struct Slots {
  alignas(T) char bytes[N * sizeof(T)];
  T& operator[](int i) { return ((T*)bytes)[i]; }
};

// Takes an overload out unless Operator combines two values of type T.
template <class Operator, class T>
using IfOperator = decltype((*(Operator*)nullptr)(*(T*)nullptr, *(T*)nullptr));

// As CUB works it out, so a block of another shape than its class was told goes wrong.
template <int kX, int kY, int kZ>
__device__ int rank_in_block() {
  int row = (kZ > 1 ? threadIdx.z * kY : 0) + (kY > 1 ? threadIdx.y : 0);
  return row * kX + threadIdx.x;
}

// The storage of an object that was given none.
template <class Storage>
__device__ Storage& own_storage() {
  __shared__ Storage storage;
  return storage;
}

// Lane `source`'s value, of any size. Every lane of the mask must call this.
template <class T>
__device__ T value_of_lane(unsigned mask, const T& value, int source) {
  Slots<T, 1> result;
  for (unsigned at = 0; at < sizeof(T); at += 8) {
    unsigned bytes = sizeof(T) - at < 8 ? sizeof(T) - at : 8;
    u64 bits = 0;
    __builtin_memcpy(&bits, (const char*)&value + at, bytes);
    bits = meet(mask, bits).template from<u64>(source);
    __builtin_memcpy(result.bytes + at, &bits, bytes);
  }
  return result[0];
}

// The lanes that work together. If kThreads is no power of two, a warp has one such
// group.
template <int kThreads>
struct LogicalWarp {
  static_assert(0 < kThreads && kThreads <= 32, "a logical warp has 1 to 32 threads");
  static __device__ int rank() { return lane() % kThreads; }
  static __device__ int first() { return lane() - rank(); }
  static __device__ unsigned mask() { return ~0u >> (32 - kThreads) << first(); }
  template <class T>
  static __device__ T value_of(const T& value, int rank) {
    return value_of_lane(mask(), value, first() + rank);
  }
};
}  // namespace mk
