"""The shared headers, and how a kernel finds headers and a folder finds kernels."""

import re

import numpy as np
import pytest

import anycuda
import minikernels as mk
from minikernels.runtime import KernelFolder

REDUCE = """
#include "reduce.cuh"
__global__ void reduce(const float* x, float* out, int lanes) {
  float value = x[threadIdx.x];
  out[threadIdx.x] = warp_sum(value, lanes);
  out[blockDim.x + threadIdx.x] = warp_max(value, lanes);
  out[2 * blockDim.x + threadIdx.x] = block_sum(value);
  out[3 * blockDim.x + threadIdx.x] = block_max(value);
  out[4 * blockDim.x + threadIdx.x] = block_sum(2 * value);
}
"""


@pytest.mark.parametrize(
    ("threads", "lanes"), [(32, 32), (96, 4), (224, 1), (1024, 16)]
)
def test_every_thread_gets_each_reduction(rng, threads, lanes):
    x = -rng.integers(1, 1000, threads).astype(np.float32)
    out = np.zeros((5, threads), np.float32)
    kernel = mk.Kernel(REDUCE, "reduce")
    kernel(1, threads, (x, out, lanes))
    runs = x.reshape(-1, lanes)
    np.testing.assert_array_equal(out[0], runs.sum(axis=1).repeat(lanes))
    np.testing.assert_array_equal(out[1], runs.max(axis=1).repeat(lanes))
    for row, expected in zip(out[2:], (x.sum(), x.max(), 2 * x.sum()), strict=True):
        assert (row == expected).all()
    assert not kernel.xray(1, threads, (x, out, lanes)).findings


def write(folder, **files):
    for name, text in files.items():
        path = folder / name.replace("__", "/").replace("_", ".")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


def result_of(kernel):
    out = np.zeros(1, np.float32)
    kernel(1, 1, (out,))
    return out[0]


def test_a_header_is_found_from_the_file_that_includes_it(tmp_path):
    write(
        tmp_path,
        tuned__k_cu='#include "../a.cuh"\n__global__ void k(float* x) { *x = A; }',
        a_cuh='#include "pack.cuh"\nconstexpr int A = 2 * MINE;',
        pack_cuh="constexpr int MINE = 21;",  # It hides the shared header.
    )
    assert result_of(mk.Kernel.from_file(tmp_path / "tuned/k.cu", "k")) == 42


@pytest.fixture
def include_folder(tmp_path):
    write(
        tmp_path,
        row_cuh="template <class T, int N> struct alignas(sizeof(T)) Row { T at[N]; };",
        two_h="constexpr int TWO = 2;",
    )
    anycuda.include_folders.append(str(tmp_path))
    yield
    anycuda.include_folders.remove(str(tmp_path))


@pytest.mark.parametrize("compiler", ["compile", "inspect"])
@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("*x = TWO;", ["two.h defines TWO"]),
        ("Row<float, 2> row;", ["row.cuh defines Row"]),
        ("*x = block_sum(*x);", ["reduce.cuh defines block_sum"]),
        ("*x = N + at;", []),
    ],
)
def test_an_undefined_name_gets_the_header_that_has_it(
    include_folder, compiler, body, advice
):
    if compiler == "inspect":
        pytest.importorskip("anycuda.gpu.nvrtc")
    kernel = mk.Kernel(f"__global__ void k(float* x) {{ {body} }}", "k")
    with pytest.raises(mk.KernelError, match="does not compile") as raised:
        getattr(kernel, compiler)()
    assert re.findall(r"(.*)\. Put #include", str(raised.value)) == advice


def test_two_headers_of_one_name_are_refused(tmp_path):
    text = '#include "a.cuh"\n#include "../a.cuh"\n__global__ void k() {}'
    write(tmp_path, tuned__k_cu=text, tuned__a_cuh="", a_cuh="")
    with pytest.raises(ValueError, match="rename one"):
        mk.Kernel.from_file(tmp_path / "tuned/k.cu", "k")


def test_a_folder_finds_its_kernels_by_name(tmp_path):
    text = (
        "template <class T> __global__ void k(float* x) { *x = sizeof(T) + sizeof(U); }"
    )
    write(tmp_path, tuned__any_cu=text)
    folder = KernelFolder(tmp_path)
    half = np.dtype(np.float16)
    kernel = folder.get("k", half, U=np.dtype(np.int8))
    assert kernel.name == "k<half>"
    assert result_of(kernel) == 3
    assert folder.get("k", half, U=np.dtype(np.int8)) is kernel
    with pytest.raises(ValueError, match="must be one of k, not 'other'"):
        folder.get("other")


def test_two_kernels_of_one_name_are_refused(tmp_path):
    write(tmp_path, a_cu="__global__ void k() {}", b_cu="__global__ void k() {}")
    with pytest.raises(ValueError, match="both define k"):
        KernelFolder(tmp_path).get("k")
