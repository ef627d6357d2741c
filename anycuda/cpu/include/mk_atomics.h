// Atomics, for the types that a GPU has them for. Blocks run on several OS threads, so
// these are real ones.
#pragma once

// lowering.py puts these two around each atomic and volatile access.
extern "C" {
void mk_import_mk_before_access(const void* address);
void mk_import_mk_after_access();

__device__ void mk_before_access(const void* address) {
  if (mk_context.is_interleaved) mk_import_mk_before_access(address);
}
__device__ void mk_after_access() {
  if (mk_context.is_interleaved) mk_import_mk_after_access();
}
}

namespace mk {
// An atomic that a spin lock would wait on lets the other threads of its block move, or
// the wait would never end.
template <class T>
T after_pause(T value) {
  mk_import_mk_wait(kPause, 0, 0);
  return value;
}
template <class T>
T compare_and_swap(T* address, T expected, T value) {
  __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_SEQ_CST,
                            __ATOMIC_SEQ_CST);
  return expected;
}
// Replaces *address by change(*address) in one step, and returns what was there.
template <class Bits, class Change>
Bits atomic_update(Bits* address, Change change) {
  for (Bits old = 0;;) {
    Bits seen = compare_and_swap(address, old, Bits(change(old)));
    if (seen == old) return old;
    old = seen;
  }
}
}  // namespace mk

#define MK_ATOMIC(NAME, T, ...)                 \
  inline T NAME(T* address, T value) {          \
    return __VA_ARGS__;                         \
  }                                             \
  inline T NAME##_block(T* address, T value) {  \
    return NAME(address, value);                \
  }                                             \
  inline T NAME##_system(T* address, T value) { \
    return NAME(address, value);                \
  }
#define MK_SCOPED_CAS(SCOPE, T)                                             \
  inline T atomicCAS##SCOPE(T* address, T expected, T value) {              \
    return mk::after_pause(mk::compare_and_swap(address, expected, value)); \
  }
#define MK_FETCH(OPERATION) __atomic_fetch_##OPERATION(address, value, __ATOMIC_SEQ_CST)
#define MK_INTEGER_ATOMICS(T)            \
  MK_ATOMIC(atomicMin, T, MK_FETCH(min)) \
  MK_ATOMIC(atomicMax, T, MK_FETCH(max)) \
  MK_ATOMIC(atomicAnd, T, MK_FETCH(and)) \
  MK_ATOMIC(atomicOr, T, MK_FETCH(or))   \
  MK_ATOMIC(atomicXor, T, MK_FETCH(xor))
#define MK_COUNTING_ATOMICS(T)                                                      \
  MK_INTEGER_ATOMICS(T)                                                             \
  MK_ATOMIC(atomicAdd, T, (value ? void() : __nanosleep(0), MK_FETCH(add)))         \
  MK_ATOMIC(atomicExch, T,                                                          \
            mk::after_pause(__atomic_exchange_n(address, value, __ATOMIC_SEQ_CST))) \
  MK_SCOPED_CAS(, T)                                                                \
  MK_SCOPED_CAS(_block, T)                                                          \
  MK_SCOPED_CAS(_system, T)
MK_COUNTING_ATOMICS(int)
MK_COUNTING_ATOMICS(unsigned)
MK_COUNTING_ATOMICS(unsigned long long)
MK_INTEGER_ATOMICS(long long)
MK_ATOMIC(atomicSub, int, MK_FETCH(sub))
MK_ATOMIC(atomicSub, unsigned, MK_FETCH(sub))
MK_ATOMIC(atomicAdd, float, MK_FETCH(add))
MK_ATOMIC(atomicAdd, double, MK_FETCH(add))
MK_ATOMIC(atomicExch, float,
          __int_as_float(atomicExch((int*)address, __float_as_int(value))))
MK_ATOMIC(atomicInc, unsigned,
          __scoped_atomic_fetch_uinc(address, value, __ATOMIC_SEQ_CST,
                                     __MEMORY_SCOPE_SYSTEM))
MK_ATOMIC(atomicDec, unsigned,
          __scoped_atomic_fetch_udec(address, value, __ATOMIC_SEQ_CST,
                                     __MEMORY_SCOPE_SYSTEM))
MK_SCOPED_CAS(, unsigned short)
