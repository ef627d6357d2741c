"""Files that were written for nvcc, pasted whole."""

import numpy as np
import pytest

import minikernels as mk

TWICE = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\n"
COURSE_FILE = r"""#include <stdio.h>
#include <vector>
#include <iostream>
#include "../common/common.h"
#define CHECK(call) { cudaError_t e = call; if (e != cudaSuccess) exit(1); }
using namespace std;
const int N = 4;
struct Clock {
  cudaEvent_t start;
  Clock() { cudaEventCreate(&start); }
};
__host__ __device__ float factor() { return N / 2; }
void fill(vector<float>& x) { for (auto& each : x) each = rand(); /* } */ }
__global__ void twice(float* x) { if (threadIdx.x < N) x[threadIdx.x] *= factor(); }
template <class T> void launch(T* x) { twice<<<1, N>>>(x); }
int main(int argc, char** argv) {
  float* x;
  CHECK(cudaMalloc(&x, 4 * N));
  launch(x);
  cout << "done }" << endl;
}
"""


def doubles(source, name="twice"):
    x = np.arange(4, dtype=np.float32)
    kernel = mk.Kernel(source, name)
    kernel(1, 4, (x,))
    return x.tolist() == [0, 2, 4, 6] and not kernel.xray(1, 4, (x,)).findings


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_kernels_of_a_whole_program_run(ending):
    assert doubles(COURSE_FILE.replace("\n", ending))


def test_lines_keep_their_numbers():
    with pytest.raises(mk.KernelError, match="facter") as error:
        doubles(COURSE_FILE.replace("*= factor", "*= facter"))
    assert error.value.line == 14


@pytest.mark.parametrize(
    "header",
    [
        "<cuda_fp8.h>",
        "<torch/all.h>",
        "<ATen/cuda/CUDAContext.h>",
        "<c10/cuda/CUDAGuard.h>",
        '"helper_image.h"',
        "<cub/cub.cuh>",
        "<curand_kernel.h>",
    ],
)
def test_an_include_that_no_kernel_uses_does_no_harm(header):
    assert doubles(f"#include {header}\n{TWICE}")


def test_a_pytorch_extension_runs():
    binding = """torch::Tensor run(torch::Tensor x) {
      twice<<<1, x.numel()>>>(x.data_ptr<float>());
      return x;
    }
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }"""
    assert doubles(f"#include <torch/extension.h>\n{TWICE}{binding}")


def test_a_kernel_may_return_enable_if():
    source = """#include <type_traits>
    template <class T>
    __global__ std::enable_if_t<(sizeof(T) > 2), void> twice(T* x) {
      x[threadIdx.x] *= 2;
    }"""
    assert doubles(source, "twice<float>")
