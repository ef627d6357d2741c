"""A report's traffic for each array, arithmetic, atomics, idle lanes and warps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minikernels as mk
from minikernels import gemm
from minikernels.xray import Traffic
from tools.xray_cases import read

pytestmark = pytest.mark.usefixtures("on_cpu")

GATHER = mk.Kernel(
    """template <class T>
__global__ void gather(const T* table, const int* index, T* y, int* counts, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  y[2 * i] = table[index[i]];
  atomicAdd(&counts[index[i]], 1);
}""",
    "gather<short>",
)


def xray(body, grid=1, block=64):
    source = f"__global__ void k(float* x) {{ int t = threadIdx.x;\n{body}\n}}"
    return mk.Kernel(source, "k").xray(grid, block, (np.ones(4096, np.float32),))


@given(st.integers(1, 700), st.integers(1, 900), st.integers(0, 99))
def test_traffic_of_each_array(n, size, seed):
    index = np.random.default_rng(seed).integers(size, size=n, dtype=np.int32)
    table, y = np.ones(size, np.int16), np.zeros(2 * n, np.int16)
    args = table, index, y, np.zeros(size, np.int32), n
    report = GATHER.xray(mk.ceil_div(n, 96), 96, args)
    distinct = len(set(index))
    sectors = sum(len(set(index[at : at + 32] // 16)) for at in range(0, n, 32))
    most = np.bincount(index).max()
    assert report.arrays == {
        "table": Traffic(2 * distinct, 0, sectors, 0, 0, 0),
        "index": Traffic(4 * n, 0, 2 * mk.ceil_div(n, 8), 0, 0, 0),
        "y": Traffic(0, 2 * n, 0, mk.ceil_div(n, 8), 0, 0),
        "counts": Traffic(4 * distinct, 4 * distinct, 0, 0, n, most),
    }
    assert (report.atomics, report.contention) == (n, most)


@pytest.mark.parametrize(
    ("statement", "flops"),
    [
        ("x[t] = t * 3 + 1;", 0),
        ("x[t] = x[t] * 3 + 1;", 2),
        ("x[t] = fmaf(x[t], 3, 1);", 2),
        ("x[t] = expf(x[t]) / 2;", 2),
        ("for (int i = 0; i < 10; i++) x[t] += 0.5;", 10),
        ("if (t % 4 == 0) { x[t] = x[t] - 1; x[t] *= 2; x[t] += 1; x[t] /= 3; }", 1),
    ],
)
def test_flops_for_each_thread(statement, flops):
    assert xray(statement).flops == 64 * flops


@pytest.mark.parametrize(
    ("kernel", "dtype"), [("naive", "float32"), ("tensor_core", "float16")]
)
def test_a_gemm_has_two_flops_for_each_term(rng, kernel, dtype):
    a = rng.standard_normal((128, 128)).astype(dtype)
    with mk.xray() as reports:
        gemm.matmul(a, a, kernel=kernel)
    assert reports[0].flops == pytest.approx(2 * 128**3, rel=0.02)


@pytest.mark.parametrize(
    ("condition", "low", "high"),
    [("t < 32", 0, 0), ("t % 2", 0.4, 0.5), ("t % 32 == 0", 0.85, 0.97)],
)
def test_only_a_branch_inside_a_warp_leaves_lanes_idle(condition, low, high):
    loop = "for (int i = 0; i < 50; i++) x[t] = x[t] * 0.5f + 1;"
    report = xray(f"if ({condition})\n{loop}")
    assert low <= report.idle_lanes <= high
    assert ("idle lanes" in str(report)) == (low > 0)


def test_one_warp_is_told_from_many_blocks():
    body = "for (int i = blockIdx.x * 32 + t; i < 2048; i += gridDim.x * 32) x[i] = 0;"
    one, many = xray(body, 1, 32), xray(body, 64, 32)
    assert one.counters == many.counters
    assert "1 warp, the longest with 64 requests" in str(one)
    assert "64 warps, the longest with 1 request" in str(many)


def test_atomics_are_counted_with_their_contention():
    every = xray("atomicAdd(x, 1);", 64, 32)
    first = xray("if (t == 0) atomicAdd(x, 1);", 64, 32)
    assert "atomics: 2,048, with up to 2,048 on one address" in str(every)
    assert "atomics: 64, with up to 64 on one address" in str(first)


def test_atomics_in_shared_memory_meet_only_within_a_block():
    body = """__shared__ int bins[4];
    if (t < 4) bins[t] = 0;
    __syncthreads();
    atomicAdd(&bins[t % 4], 1);"""
    report = xray(body, 3)
    assert (report.atomics, report.contention) == (192, 16)


def test_the_limit_counts_what_is_touched():
    kernel = mk.Kernel("__global__ void k(float* x) { x[threadIdx.x] = 1; }", "k")
    report = kernel.xray(1, 256, (np.zeros(70 << 18, np.float32),))
    assert report.arrays["x"].bytes_written == 1024


def test_ldmatrix_takes_a_wavefront_for_each_square_at_best():
    wavefronts = {
        name.removeprefix("ldmatrix_"): case.xray().counters.shared_load_wavefronts
        for name, case in read("profiled.cu").items()
        if name in ("ldmatrix_plain", "ldmatrix_padded", "ldmatrix_swizzled")
    }
    assert wavefronts == {"plain": 32, "padded": 4, "swizzled": 4}
