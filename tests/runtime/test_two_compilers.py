"""What compiles for the CPU device compiles for a GPU, to the same answer.

There is a warning if nvcc would refuse it.
"""

import json
import re
import shutil
import subprocess
import warnings

import numpy as np
import pytest

import minikernels as mk
from anycuda.cpu import compiler
from minikernels.runtime import NvccWarning
from tools import record_expressions as expressions

CORPUS = expressions.corpus()
CLEAN = [each for each in CORPUS if not each.warns]
REFUSED = [each for each in CORPUS if each.warns]


@pytest.fixture(params=["cpu", 75, 90])
def remarks_on(request):
    """Compiles for one target, with no GPU, and gives the lines that draw a warning."""
    if request.param != "cpu":
        nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")

    def lines(source, name="k"):
        unit = mk.Kernel(source, name).unit
        if request.param == "cpu":
            remarks = compiler.build(unit, compiler.host()).facts["remarks"]
        else:
            remarks = nvrtc.compile_for(unit, request.param).remarks
        return [line for _, line, _ in remarks]

    return lines


def test_the_corpus_compiles_with_its_types_and_its_warnings(remarks_on):
    warned = remarks_on(expressions.source(CORPUS), "evaluate")
    assert [CORPUS[line - expressions.FIRST_LINE] for line in warned] == REFUSED


@pytest.fixture(scope="module")
def values():
    return expressions.values()


def test_the_corpus_gives_what_a_gpu_gave(values):
    recorded = json.loads(expressions.RECORDING.read_bytes())
    for each in CORPUS:
        found = np.array(values[each.text])
        wanted = np.array(recorded[each.text])
        if re.match(r"__(sin|cos)f", each.text):  # Their error is absolute.
            np.testing.assert_allclose(found, wanted, atol=1e-6, err_msg=each.text)
            continue
        rtol = 0
        if re.match(r"__(exp|log|pow)", each.text):
            rtol = 1e-5
        elif re.search(r"exp|log|pow|tan|sqrt|hypot|norm|pif|__fdividef", each.text):
            rtol = 1e-6
        np.testing.assert_allclose(found, wanted, rtol=rtol, err_msg=each.text)
        assert np.array_equal(
            np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0])
        ), each.text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_refuses_just_the_expressions_that_warn(tmp_path):
    headers = (
        "algorithm",
        "cmath",
        "cstdint",
        "limits",
        "type_traits",
        "cuda_fp16.h",
        "cuda_bf16.h",
    )

    def refused(some):
        includes = "".join(f"#include <{header}>\n" for header in headers)
        (tmp_path / "k.cu").write_text(
            f"{includes}#line 1\n{expressions.source(some)}".replace(
                "static_assert", "//"
            )
        )
        command = ["nvcc", "-arch=sm_80", "-std=c++17", "-w", "-ptx", "k.cu"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        lines = re.findall(r"k\.cu\((\d+)\): error", done.stdout + done.stderr)
        assert bool(lines) == bool(done.returncode), done.stderr
        return {some[int(line) - expressions.FIRST_LINE] for line in lines}

    assert refused(CLEAN) == set()
    left = REFUSED
    while found := refused(left):  # It reports one kind of error at a time.
        left = [each for each in left if each not in found]
    assert left == []


SIZED = """constexpr int A = 3, B = 5;
__global__ void k(int* x) {
    __shared__ int tile[max(A, B)];
    bool is_float = std::is_same_v<decltype(max(1.0f, 2.0f)), float>;
    *x = sizeof tile / sizeof(int) + min(*x, 2) + abs(A - B) + is_float; }"""
OWN_TEMPLATE = """
template <class A, class B> __device__ A max(A a, B b) { return a + b; }
__global__ void k(int* x) { *x = max(float(*x), 9); }"""
OWN_OVERLOAD = """
__device__ float2 __shfl_xor_sync(unsigned, float2 v, int) { return {v.x + 9, v.y}; }
__global__ void k(int* x) { *x = __shfl_xor_sync(~0u, make_float2(*x, 0), 1).x; }"""
OWN_MAX = """__device__ int max(int a, int b) { return a > b ? a : b; }
__device__ int abs(int a) { return a < 0 ? -a : a; }
__global__ void k(int* x) { *x = max(*x, abs(-10 * *x)); }"""
NAMESPACE = (
    "using namespace std;\n__global__ void k(int* x) { *x = max(*x, 4) + min(6.0f,"
    " 7.0f);\n*x = max(1.0f * *x, 0); }"
)


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        (SIZED, [3]),
        (OWN_TEMPLATE, []),
        (OWN_OVERLOAD, []),
        (OWN_MAX, []),
        (NAMESPACE, [3]),
    ],
    ids=["a constant", "own template", "own overload", "own max", "namespace"],
)
def test_whole_kernels(source, lines, remarks_on):
    assert remarks_on(source) == lines
    x = np.ones(1, np.int32)
    with warnings.catch_warnings(action="ignore", category=NvccWarning):
        mk.Kernel(source, "k")(1, 1, (x,))
    assert x[0] == (9 if source == SIZED else 10)


def test_the_warning_names_the_line_and_the_cure_once_for_each_kernel():
    source = "\n__global__ void k(float* x) { *x = max(*x, 0); }"
    x = np.zeros(1, np.float32)
    # The second finds it in the cache.
    for first_use in (mk.Kernel.compile, lambda kernel: kernel.xray(1, 1, (x,))):
        kernel = mk.Kernel(source, "k")
        with pytest.warns(
            NvccWarning, match=r"(?s)nvcc would refuse.*write 0\.0f.*2 \| __global__"
        ) as caught:
            first_use(kernel)
            kernel(1, 1, (x,))
        assert [each.lineno for each in caught] == [2]


def test_a_warning_in_a_header_names_the_header(tmp_path):
    (tmp_path / "relu.cuh").write_text(
        "\n\n__device__ float relu(float x) { return max(x, 0); }"
    )
    (tmp_path / "k.cu").write_text(
        '#include "relu.cuh"\n__global__ void k(float* x) { *x = relu(*x); }'
    )
    with pytest.warns(NvccWarning) as caught:
        mk.Kernel.from_file(tmp_path / "k.cu", "k").compile()
    assert [(each.filename, each.lineno) for each in caught] == [("k in relu.cuh", 3)]


def test_a_gpu_that_nvrtc_does_not_know_is_named():
    nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")
    with pytest.raises(
        mk.KernelError, match=r"compiles for sm_\d+ to sm_\d+, and not for sm_30"
    ):
        nvrtc.compile_for(mk.Kernel("__global__ void k() {}", "k").unit, 30)
