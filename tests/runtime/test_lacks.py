"""A kernel that uses what a device lacks is refused by name, and fails alone."""

import numpy as np
import pytest

import minikernels as mk
from anycuda.errors import UnsupportedError

pytestmark = pytest.mark.usefixtures("on_cpu")
# Each kernel, a line that it has to itself, and the name in its refusal.
LACKING = {
    "sorts": ("cub::BlockRadixSort<int, 32, 1>::TempStorage s;", "cub::BlockRadixSort"),
    "waits": ("__shared__ cuda::barrier<cuda::thread_scope_block> b;", "cuda::barrier"),
    "rounds": ("*x = down(*x);", "__fadd_rd"),
    "draws": ("*x = curand_uniform(states);", "cuRAND"),
    "gathers": ("*x = cg::coalesced_threads().size();", "coalesced_threads"),
    "meets": ("cg::this_grid().sync();", "blocks take turns"),
    "times": ('asm("mov.u32 %0, %%clock;" : "=r"(*(int*)x));', "%clock"),
}
SOURCE = """#include <cooperative_groups.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cuda/barrier>
#include <curand_kernel.h>
namespace cg = cooperative_groups;
__device__ curandState states[4];
__device__ float down(float x) { return __fadd_rd(x, 1); }
template <int N> struct Twice { static constexpr int value = 2 * N; };
__device__ float halved(float x) { return x / 2; }
__global__ void sums(float* x) {
  auto* step = halved;
  float sum = cub::BlockReduce<float, Twice<16>::value>().Sum(x[threadIdx.x]);
  if (cg::this_thread_block().thread_rank() == 0) *x = step(sum);
}
""" + "".join(
    f"__global__ void {name}(float* x) {{ {line} }}\n"
    for name, (line, _) in LACKING.items()
)


def test_a_kernel_runs_beside_those_that_cannot():
    x = np.arange(32, dtype=np.float32)
    mk.Kernel(SOURCE, "sums")(1, 32, (x,))
    assert x[0] == 248


@pytest.mark.slow
@pytest.mark.parametrize("name", LACKING)
def test_each_is_refused_for_its_own_reason(name):
    with pytest.raises(UnsupportedError, match=LACKING[name][1]):
        mk.Kernel(SOURCE, name).compile()


@pytest.mark.slow
@pytest.mark.parametrize("mistake", ["__syncthread();", "y1 = 0;"])
def test_a_mistake_anywhere_in_a_source_is_still_an_error(mistake):
    source = f"__device__ void f() {{ {mistake} }}\n__global__ void k() {{}}"
    with pytest.raises(mk.KernelError, match="does not compile") as raised:
        mk.Kernel(source, "k").compile()
    assert raised.value.line == 1


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["compile", "inspect"])
def test_a_pasted_files_kernel_may_lack_a_header_alone(compiler):
    if compiler == "inspect":
        pytest.importorskip("anycuda.gpu.nvrtc")
    source = """#include "cuda_course.h"
    __global__ void needy(float* x) { *x = course_function(*x); }
    __global__ void plain(float* x) { *x = 1; }
    int main() { plain<<<1, 1>>>(nullptr); }"""
    assert getattr(mk.Kernel(source, "plain"), compiler)()
    with pytest.raises(mk.KernelError, match=r"course_function(.|\n)*Paste in"):
        getattr(mk.Kernel(source, "needy"), compiler)()


@pytest.mark.slow
def test_an_instruction_that_is_too_new_for_a_gpu_fails_alone():
    pytest.importorskip("anycuda.gpu.nvrtc")
    source = """__global__ void newer() { asm volatile("wgmma.fence.sync.aligned;"); }
    __global__ void older(float* x) { *x = 1; }"""
    assert mk.Kernel(source, "older").inspect(80)
    with pytest.raises(UnsupportedError, match="wgmma"):
        mk.Kernel(source, "newer").inspect(80)
