"""A wmma fragment has as many elements on the CPU device as on a GPU."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import minikernels as mk

SCALED = """
#include <mma.h>
using namespace nvcuda::wmma;

template <int M, int N, class T, int kInA, int kInB>
__global__ void scaled(const T* a, const T* b, float* c) {
  fragment<matrix_a, M, N, 16, T, row_major> left;
  fragment<matrix_b, M, N, 16, T, row_major> right;
  fragment<accumulator, M, N, 16, float> sum;
  static_assert(left.num_elements == kInA && sizeof left.x == 2 * kInA);
  static_assert(right.num_elements == kInB && right.num_storage_elements == kInB);
  static_assert(sum.num_elements == 8);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, N);
  fill_fragment(sum, 0.0f);
  for (int i = 0; i < left.num_elements; i++) left.x[i] *= T(2.0f);
  for (int i = 0; i < right.num_elements; i++) right.x[i] += T(1.0f);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, N, mem_row_major);
}
"""
SHAPES = [
    (16, 16, "half", 16, 16),
    (32, 8, "half", 16, 16),
    (8, 32, "half", 16, 16),
    (16, 16, "nv_bfloat16", 8, 8),
    (32, 8, "nv_bfloat16", 16, 4),
    (8, 32, "nv_bfloat16", 4, 16),
]


def kernel_for(shape):
    return mk.Kernel(SCALED, f"scaled<{', '.join(map(str, shape))}>")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_change_to_each_element_changes_the_matrix_once(rng, shape):
    m, n, type_ = shape[:3]
    if type_ != "half" and mk.device().arch < 80:
        pytest.skip("needs sm_80")
    dtype = np.float16 if type_ == "half" else bfloat16
    a, b = (rng.integers(-9, 9, size).astype("f4") for size in ((m, 16), (16, n)))
    c = np.zeros((m, n), np.float32)
    kernel_for(shape)(1, 32, (a.astype(dtype), b.astype(dtype), c))
    np.testing.assert_array_equal(c, 2 * a @ (b + 1))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_nvidias_compiler_has_the_same_counts(shape):
    nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")
    assert b"wmma.mma" in nvrtc.compile_for(kernel_for(shape).unit, 80).ptx
