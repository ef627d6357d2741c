"""Loads, stores and atomics in PTX and in libcu++, and what the X-ray makes of them."""

import numpy as np
import pytest

import minikernels as mk


def test_ptx_loads_and_stores_of_each_width_and_cache_hint(run, rng):
    source = r"""
    __global__ void k(const uint4* x, uint4* y, int* narrow) {
      __shared__ uint4 tile[64];
      int t = threadIdx.x;
      unsigned own = __cvta_generic_to_shared(tile + t), a, b, c, d;
      asm("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
          : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(x + t));
      asm volatile("st.shared.v2.b32 [%0], {%1, %2}; st.shared.v2.b32 [%0+8], {%3, %4};"
                   :: "r"(own), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
      asm volatile("bar.sync 0;" ::: "memory");
      uint64_t low, high, policy;
      asm volatile("ld.shared.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high)
                   : "r"(unsigned(__cvta_generic_to_shared(tile + 63 - t))));
      asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
      asm volatile("prefetch.global.L2 [%0];" :: "l"(x));
      asm volatile("st.global.L2::cache_hint.u64 [%0], %1, %2;"
                   "st.global.cs.u64 [%0+8], %3;"
                   :: "l"(y + t), "l"(low), "l"(policy), "l"(high) : "memory");
      asm("ld.global.cg.s8 %0, [%1 + 3];" : "=r"(narrow[3 * t]) : "l"(x + t));
      asm("ld.volatile.u16 %0, [%1 + %2];"
          : "=r"(narrow[3 * t + 1]) : "l"(x + t), "n"(6));
      // The predicate keeps the load inside the array.
      int next = -1;
      asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
          : "+r"(next) : "l"(x + t + 1), "r"(int(t < 63)));
      asm volatile("st.wt.s32 [%0], %1;"
                   :: "l"(narrow + 3 * t + 2), "r"(next) : "memory");
    }"""
    x = rng.integers(2**32, size=(64, 4), dtype=np.uint32)
    y, narrow = np.zeros_like(x), np.zeros((64, 3), np.int32)
    run(source, 64, x, y, narrow)
    np.testing.assert_array_equal(y, x[::-1])
    following = np.append(x.view(np.int32)[1:, 0], -1)
    expected = [x.view(np.int8)[:, 3], x.view(np.uint16)[:, 3], following]
    np.testing.assert_array_equal(narrow.T, expected)


@pytest.mark.slow
def test_ptx_atomics(run, rng):
    source = r"""
    #define RED(FORM, ADDRESS, ...) \
      asm volatile("red." FORM " [%0], %1;" :: "l"(ADDRESS), __VA_ARGS__ : "memory")
    __global__ void k(const int* x, int* y, float* sum, unsigned* pair, int* tickets) {
      int t = blockIdx.x * blockDim.x + threadIdx.x, old;
      RED("global.add.s32", y, "r"(x[t]));
      RED("relaxed.gpu.global.min.s32", y + 1, "r"(x[t]));
      RED("global.max.u32", y + 2, "r"(x[t]));
      RED("xor.b32", y + 3, "r"(x[t]));
      RED("global.inc.u32", y + 4, "r"(6));
      RED("global.add.f32", sum, "f"(float(x[t])));
      RED("global.add.noftz.f16x2", pair, "r"(0x40003c00));
      asm volatile("atom.global.add.u32 %0, [%1], 1;" : "=r"(old) : "l"(y + 5));
      tickets[old] = 1;
      asm volatile("atom.acq_rel.gpu.cas.b32 %0, [%1], 0, 9;" : "=r"(old) : "l"(y + 6));
      if (old == 0) RED("add.u32", y + 7, "r"(1));
    }"""
    x = rng.integers(-999, 999, 120, dtype=np.int32)
    y, tickets = np.zeros(8, np.int32), np.zeros(120, np.int32)
    total, pair = np.zeros(1, np.float32), np.zeros(1, np.uint32)
    run(source, 40, x, y, total, pair, tickets, blocks=3)
    parity = np.bitwise_xor.reduce(x)
    assert list(y) == [x.sum(), x.min(), x[x < 0].max(), parity, 120 % 7, 120, 9, 1]
    assert total[0] == x.sum()
    assert list(pair.view(np.float16)) == [120, 240]
    assert tickets.all()


@pytest.mark.slow
def test_the_operations_of_libcu_atomics(run, rng):
    source = """#include <cuda/atomic>
    template <class T> using Ref = cuda::atomic_ref<T, cuda::thread_scope_device>;
    __global__ void k(const int* x, int* y, float* reals, unsigned long long* wide) {
      __shared__ cuda::atomic<int, cuda::thread_scope_block> arrived;
      int value = x[blockIdx.x * blockDim.x + threadIdx.x];
      if (threadIdx.x == 0) arrived.store(0, cuda::memory_order_relaxed);
      __syncthreads();
      arrived++;
      Ref<int>(y[0]).fetch_add(value, cuda::memory_order_relaxed);
      Ref<int>{y[1]} -= value;
      Ref<int>(y[2]).fetch_min(value);
      Ref<int>(y[3]).fetch_or(value & 0x155, cuda::std::memory_order_acq_rel);
      cuda::std::atomic_ref<float>(reals[0]).fetch_add(value);
      Ref<unsigned long long>(*wide).fetch_max(value * (1ull << 30));
      Ref<float> largest(reals[1]);
      float seen = largest.load(cuda::memory_order_relaxed);
      while (seen < value && !largest.compare_exchange_weak(seen, value)) {}
      if (Ref<int>(y[4]).exchange(7) == 0) ++Ref<int>(y[5]);
      __syncthreads();
      if (threadIdx.x == 0) Ref<int>{y[6]} += arrived;
    }"""
    x = rng.integers(-999, 999, 120, dtype=np.int32)
    y, reals, wide = (
        np.zeros(7, np.int32),
        np.zeros(2, np.float32),
        np.zeros(1, np.uint64),
    )
    run(source, 40, x, y, reals, wide, blocks=3, arch=70)
    bits = np.bitwise_or.reduce(x & 0x155)
    assert list(y) == [x.sum(), -x.sum(), x.min(), bits, 7, 1, 120]
    assert list(reals) == [x.sum(), x.max()]
    assert wide[0] == (x.astype(np.int64) << 30).view(np.uint64).max()


# Each block waits for its turn, adds to the sums, and lets the next one go. The last
# one clears the flag for another launch.
IN_TURN = """#include <cuda/atomic>
using namespace cuda;
__device__ int look(int* flag) {{ int turn; {look} return turn; }}
__global__ void k(int* sums, int* flag) {{
  if (threadIdx.x == 0) while (look(flag) != blockIdx.x) {{}}
  __syncthreads();
  sums[threadIdx.x] = 3 * sums[threadIdx.x] + blockIdx.x;
  __syncthreads();
  int next = blockIdx.x + 1;
  if (threadIdx.x == 0 && next == gridDim.x) *flag = 0;
  else if (threadIdx.x == 0) {{ {tell} }}
}}"""


def ptx_load(form):
    return (
        f'asm volatile("ld.{form}.b32 %0, [%1];" : "=r"(turn) : "l"(flag) : "memory");'
    )


def ptx_store(form):
    return (
        f'asm volatile("st.{form}.b32 [%0], %1;" :: "l"(flag), "r"(next) : "memory");'
    )


def ref(scope="device"):
    return f"atomic_ref<int, thread_scope_{scope}>(*flag)"


ACQUIRE, RELEASE = ptx_load("global.acquire.gpu"), ptx_store("release.gpu.global")
FENCED_ADD = """
asm volatile("fence.acq_rel.gpu; red.relaxed.gpu.global.add.s32 [%0], 1;"
             :: "l"(flag) : "memory");"""
ORDERED = {
    "ptx": (ACQUIRE, RELEASE),
    "fence and red": (ACQUIRE, FENCED_ADD),
    "membar": (
        ptx_load("relaxed.sys") + 'asm volatile("membar.gl;" ::: "memory");',
        "__threadfence();" + ptx_store("relaxed.sys"),
    ),
    "libcu++": (
        f"turn = {ref()}.load(memory_order_acquire);",
        f"{ref()}.store(next, memory_order_release);",
    ),
    "default orders": (f"turn = {ref()};", f"{ref()}++;"),
}
UNORDERED = {
    "no release": (ACQUIRE, ptx_store("relaxed.gpu")),
    "no acquire": (ptx_load("relaxed.gpu"), RELEASE),
    "for one block": (ptx_load("acquire.cta"), ptx_store("release.cta")),
    "libcu++ relaxed": (
        f"turn = {ref()}.load(memory_order_relaxed);",
        f"{ref()}.store(next, memory_order_relaxed);",
    ),
    "libcu++ for one block": (
        f"turn = {ref('block')};",
        f"{ref('block')}.store(next);",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ORDERED)
def test_a_release_and_an_acquire_hand_data_over(run, name):
    look, tell = ORDERED[name]
    sums, flag = np.arange(64, dtype=np.int32), np.zeros(1, np.int32)
    run(IN_TURN.format(look=look, tell=tell), 64, sums, flag, blocks=4, arch=70)
    np.testing.assert_array_equal(sums, 81 * np.arange(64) + 9 + 6 + 3)
    assert flag[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", UNORDERED)
def test_the_xray_finds_a_handover_that_is_not_ordered(name):
    look, tell = UNORDERED[name]
    kernel = mk.Kernel(IN_TURN.format(look=look, tell=tell), "k")
    report = kernel.xray(4, 64, (np.zeros(64, np.int32), np.zeros(1, np.int32)))
    assert 7 in [each.line for each in report.findings + report.warnings]


@pytest.mark.slow
def test_a_warp_may_wait_for_another_of_its_block(run):
    source = """#include <cuda/atomic>
    __global__ void k(int* out) {
      __shared__ int data, flag;
      cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
      if (threadIdx.x == 0) ready.store(0, cuda::memory_order_relaxed);
      __syncthreads();
      if (threadIdx.x == 63) {
        data = 42;
        ready.store(1, cuda::memory_order_release);
        ready.notify_all();
      } else if (threadIdx.x == 0) {
        ready.wait(0, cuda::memory_order_acquire);
        *out = data;
      }
    }"""
    out = np.zeros(1, np.int32)
    run(source, 64, out, arch=70)
    assert out[0] == 42


@pytest.mark.slow
def test_the_xray_gives_the_line_of_a_bad_access_in_ptx():
    source = """__global__ void k(float* x, float* y) {
      float a, b;
      asm("ld.global.v2.f32 {%0, %1}, [%2];" : "=f"(a), "=f"(b) : "l"(x + 1));
      asm("ld.global.cs.f32 %0, [%1 + 16];" : "=f"(a) : "l"(x));
      asm volatile("st.global.f32 [%0], %1;" :: "l"(y), "f"(a + threadIdx.x));
    }"""
    arrays = np.ones(4, np.float32), np.ones(1, np.float32)
    findings = mk.Kernel(source, "k").xray(1, 2, arrays).findings
    found = {finding.line: finding.kind for finding in findings}
    assert found == {3: "misaligned", 4: "out-of-bounds", 5: "race"}
