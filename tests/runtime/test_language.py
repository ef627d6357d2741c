"""CUDA's semantics, against NumPy.

With a GPU the same tests hold it to the same answers.
"""

from contextlib import nullcontext
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import minikernels as mk
from minikernels.runtime import ceil_div

IDIOMS = Path(__file__).parent / "kernels" / "idioms.cu"
LANE = np.arange(64) % 32
# The idioms use std:: on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::minikernels.runtime.NvccWarning")


def elementwise(expression, out_type, dtype, arch=0, **inputs):
    """Runs `out[i] = expression` over inputs given as name=(C type, array)."""
    size = len(next(iter(inputs.values()))[1])
    parameters = "".join(
        f"const {kind}* {name}_, " for name, (kind, _) in inputs.items()
    )
    loads = "".join(
        f"{kind} {name} = {name}_[i]; " for name, (kind, _) in inputs.items()
    )
    source = f"""__global__ void k({parameters}{out_type}* out) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        {loads}
        out[i] = {expression};
    }}"""
    if arch > mk.device().arch:
        pytest.skip(f"needs sm_{arch}")
    out = np.zeros(size, dtype)
    mk.Kernel(source, "k")(
        size // 64, 64, (*(array for _, array in inputs.values()), out)
    )
    return out


@pytest.mark.parametrize(
    "name", ["tree_sum", "volatile_sum", "group_sum", "last_block_sum", "locked_sum"]
)
def test_reductions(name, rng):
    kernel = mk.Kernel.from_file(IDIOMS, name)
    for n in (1, 255, 1000):
        x = rng.integers(-99, 99, n).astype(np.float32)
        total = np.zeros(1, np.float32)
        kernel(ceil_div(n, 128), 128, (x, total, n), shared_mem=512)
        assert total[0] == x.sum()


def test_template_with_a_two_dimensional_block(rng):
    x = rng.random((37, 70))
    out = np.zeros((70, 37))
    mk.Kernel.from_file(IDIOMS, "transpose<double, 16>")(
        (5, 3), (16, 16), (x, out, 37, 70)
    )
    np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize(("name", "width"), [("ping_pong_scan", 64), ("tile_scan", 16)])
def test_scans(name, width, rng):
    x = rng.integers(0, 99, 64, np.int32)
    expected = x.reshape(-1, width).cumsum(1).ravel()
    mk.Kernel.from_file(IDIOMS, name)(1, 64, (x,))
    np.testing.assert_array_equal(x, expected)


def test_constant_memory(rng):
    kernel = mk.Kernel.from_file(IDIOMS, "smooth")
    weights = rng.random(5, np.float32)
    x = rng.random(77, np.float32)
    y = np.zeros(77, np.float32)
    kernel.set_variable("weights", weights)
    kernel(2, 64, (x, y, 77))
    np.testing.assert_allclose(
        y, np.correlate(np.pad(x, 2, "edge"), weights), rtol=1e-5
    )
    with pytest.raises(ValueError, match="holds 20"):
        kernel.set_variable("weights", np.zeros(6, np.float32))
    with pytest.raises(ValueError, match="'wieghts'"):
        kernel.set_variable("wieghts", weights)


def test_a_device_variable_belongs_to_one_kernel_object():
    source = "__device__ int calls = 5; __global__ void k(int* out) { *out = ++calls; }"
    first = mk.Kernel(source, "k")
    second = mk.Kernel(source, "k")
    out = np.zeros(1, np.int32)
    seen = []
    for kernel in (first, first, second, first):
        kernel(1, 1, (out,))
        seen.append(out[0])
    assert seen == [6, 7, 6, 8]


def test_recursion_tables_and_the_standard_library():
    out = np.zeros((8, 4), np.int32)
    mk.Kernel.from_file(IDIOMS, "odds_and_ends")(1, 8, (out,))
    assert out.T.tolist() == [
        [0, 1, 1, 2, 3, 5, 8, 13],
        [2, 3, 5, 7] * 2,
        [1] * 8,
        [0, 1, 2, 3, 3, 3, 3, 3],
    ]


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("place", [nullcontext, mk.xray])
def test_a_recursion_cannot_run_over_another_threads_stack(place):
    source = """__device__ int down(int* seen, int depth) {
      int own = depth + *seen;
      return depth ? down(&own, depth - 1) / 2 + own % 2 : 0;
    }
    __global__ void k(int* x, int depth) {
      __syncthreads();
      if (threadIdx.x == 31) *x = down(x, depth);
      __syncthreads();
    }"""
    kernel, x = mk.Kernel(source, "k"), np.zeros(1, np.int32)
    with place():
        kernel(1, 32, (x, 50))
        with pytest.raises(mk.KernelError, match="stack's end in thread 31"):
            kernel(1, 32, (x, 5000))


FILL = "(int* out) { auto seven = [] { return 7; }; out[threadIdx.x] = seven(); }"


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (f"__global__ void k(int*);\n__global__ void k{FILL}", "k"),
        (
            (
                'extern "C" __global__ void __launch_bounds__(32) k(int*);\n'
                f'extern "C" __global__ void k{FILL}'
            ),
            "k",
        ),
        (
            (
                f"template <int N> __global__ void k{FILL}\n"
                "template __global__ void k<2>(int*);"
            ),
            "k<2>",
        ),
        (
            (
                "template <int N> __global__ void k(int*);\n"
                f"template <> __global__ void k<2>{FILL}"
            ),
            "k<2>",
        ),
        (f"\u200b__global__ void k{FILL}\u200b", "k"),
        (
            (
                "__global__ void k(int* out) {\n"
                "for (int n : {1, 2, 4}) out[threadIdx.x] += std::move(n); }"
            ),
            "k",
        ),
        (
            (
                "struct Shape { virtual int sides() { return 0; } };\n"
                "struct Heptagon : Shape { int sides() override { return 7; } };\n"
                "__global__ void k(int* out) {\n"
                "Heptagon one;\n"
                "Shape* shape = &one;\n"
                "out[threadIdx.x] = shape->sides(); }"
            ),
            "k",
        ),
    ],
)
def test_ways_to_write_a_kernel(source, name):
    kernel = mk.Kernel(source, name)
    out = np.zeros(2, np.int32)
    assert kernel.xray(1, 2, (out,)).findings == []
    kernel(1, 2, (out,))
    assert out.tolist() == [7, 7]


def test_a_prototype_in_a_header(tmp_path):
    (tmp_path / "k.cuh").write_text("__global__ void k(int*);")
    (tmp_path / "k.cu").write_text(f'#include "k.cuh"\n__global__ void k{FILL}')
    out = np.zeros(1, np.int32)
    mk.Kernel.from_file(tmp_path / "k.cu", "k")(1, 1, (out,))
    assert out[0] == 7


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        (
            "\n__global__ void k(float* x) {\nif (x) {\nx[0] = '}';\n}",
            2,
            "} is missing",
        ),
        (
            "__global__ void k(float* x) {\n__global__ void other() {}",
            2,
            "} is missing between line 1",
        ),
        (
            "__global__ void k(float* x) {}\nstruct Pair { int a, b; }\n",
            2,
            "Is a ; missing",
        ),
        (
            "__global__ void k(float* x) {}\n__global__ void k(int* x) {}",
            None,
            "Rename the kernel",
        ),
        ("__global__ void k(float* x) {\n*x = *x * half(2); }", 2, "convert it"),
        ("__global__ void k(float& x) {}", None, "make it a pointer"),
        (
            "__global__ void k(float* x) {\n__shared__ float tile[blockDim.x]; }",
            2,
            "extern __shared__",
        ),
        (
            "__global__ void k(float* x) {\n*x = __shfl_down(*x, 1); }",
            2,
            "end in _sync",
        ),
        ("__global__ void k(float* x) {\natomicMax(x, 1.0f); }", 2, "only integers"),
        (
            "__global__ void k(float* x) {\nx = new float[3]; }",
            2,
            "only a GPU can allocate",
        ),
        (
            '#include "../common/book.h"\n__global__ void k(float* x) {}',
            1,
            "Delete an #include",
        ),
        (
            "__global__ void k(float* x) { __pipeline_commit(); }",
            1,
            "cuda_pipeline.h",
        ),
        (
            '#include "a.h"\n__global__ void k(float* x) { *x = N; }\nint main() {}',
            2,
            "headers that are not beside this file",
        ),
        (
            (
                "float f(float v) {\n"
                "if (v > 0) return v; }\n"
                "__global__ void k(float* x) { *x = f(*x); }"
            ),
            2,
            "without one",
        ),
    ],
)
def test_a_beginners_error_says_what_to_do(source, line, words, on_cpu):
    kernel = mk.Kernel(source, "k")
    for launch in (kernel, kernel.xray):
        with pytest.raises(mk.KernelError, match=words) as raised:
            launch(1, 1, (np.zeros(1, np.float32),))
        assert raised.value.line == line


def test_three_dimensional_indices():
    source = """__global__ void k(int* out) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int row = (block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y;
        int i = row * blockDim.x + threadIdx.x;
        out[i] = __shfl_sync(__activemask(), i, 0); }"""
    out = np.zeros((24, 105), np.int32)
    mk.Kernel(source, "k")((2, 3, 4), (7, 5, 3), (out,))
    np.testing.assert_array_equal(
        out, np.arange(24)[:, None] * 105 + np.arange(105) // 32 * 32
    )


def warp_wide(reduce, x):
    return np.repeat(reduce(x.reshape(-1, 32), axis=1), 32)


WARP_CASES = {
    "__shfl_sync(~0u, x, 5, 8)": lambda x, i: x[i // 8 * 8 + 5],
    "__shfl_up_sync(~0u, x, 3)": lambda x, i: x[np.where(LANE >= 3, i - 3, i)],
    "__shfl_down_sync(~0u, x, 3, 16)": lambda x, i: x[np.where(i % 16 < 13, i + 3, i)],
    "__shfl_xor_sync(~0u, (double)x, 9)": lambda x, i: x[i ^ 9],
    "i % 2 ? __shfl_sync(0xaaaaaaaa, x, 1) : __shfl_sync(0x55555555, x, 2)": (
        lambda x, i: x[i - LANE + 2 - i % 2]
    ),
    "__ballot_sync(~0u, x % 2)": (
        lambda x, i: warp_wide(np.sum, (x % 2).astype(np.int64) << LANE)
    ),
    "__any_sync(~0u, i == 40) + 2 * __all_sync(~0u, i != 40)": (
        lambda x, i: np.where(i < 32, 2, 1)
    ),
    "__match_any_sync(~0u, i % 2)": (
        lambda x, i: np.where(i % 2, 0xAAAAAAAA, 0x55555555)
    ),
    "__syncthreads_count(x > 9)": lambda x, i: np.full(64, (x > 9).sum()),
    "__syncthreads_or(i == 9) + 10 * __syncthreads_and(i)": (
        lambda x, i: np.full(64, 1)
    ),
    "__reduce_max_sync(~0u, x) + __reduce_add_sync(~0u, x)": (
        lambda x, i: warp_wide(np.max, x) + warp_wide(np.sum, x)
    ),
    "__popc(x) + 10 * __clz(x) + 1000 * __ffs(x)": lambda x, i: [
        v.bit_count() + 10 * (32 - v.bit_length()) + 1000 * (v & -v).bit_length()
        for v in x.tolist()
    ],
    "__byte_perm(x, 0x44332211, 0x7054) ^ __umulhi(x, 0xf0000000)": (
        lambda x, i: (0x44002211 | x << 16) ^ (x * 15 >> 4)
    ),
}


@pytest.mark.parametrize("expression", WARP_CASES)
def test_warp_and_integer_functions(expression, rng):
    x = rng.integers(0, 20, 64, np.int32)
    arch = 80 if "reduce" in expression else 0
    out = elementwise(expression, "long long", np.int64, arch, x=("int", x))
    np.testing.assert_array_equal(out, WARP_CASES[expression](x, np.arange(64)))


def test_atomics_across_blocks(rng):
    source = """
    __global__ void k(const int* x, int* ints, unsigned long long* wide, double* real,
                      half* small) {
      int v = x[blockIdx.x * blockDim.x + threadIdx.x];
      atomicAdd(ints, v);
      atomicSub(ints + 1, v);
      atomicMin(ints + 2, v);
      atomicMax(ints + 3, v);
      atomicXor(ints + 4, v);
      atomicOr(ints + 5, v & 0xf0);
      atomicAdd(wide, 1ull << 33);
      atomicAdd(real, v);
      if (threadIdx.x < 2) atomicAdd(small, half(1));
    }"""
    x = rng.integers(-999, 999, 500 * 96, np.int32)
    ints = np.zeros(6, np.int32)
    wide = np.zeros(1, np.uint64)
    real = np.zeros(1)
    small = np.zeros(2, np.float16)
    mk.Kernel(source, "k")(500, 96, (x, ints, wide, real, small))
    assert ints.tolist() == [
        x.sum(),
        -x.sum(),
        x.min(),
        x.max(),
        np.bitwise_xor.reduce(x),
        0xF0,
    ]
    assert (wide[0], real[0], small[0]) == (x.size << 33, x.sum(), 1000)


def test_math_functions(rng):
    x = rng.uniform(0.1, 4, 64).astype(np.float32)
    wide = x.astype(np.float64)
    in_numpy = """
        exp exp2 expm1 log log2 log10 log1p sin cos sinh tanh sqrt cbrt
        floor ceil trunc rint
    """
    expected = {f"{name}f(x)": getattr(np, name)(wide) for name in in_numpy.split()}
    expected |= {
        "erff(x)": special.erf(wide),
        "lgammaf(x)": special.gammaln(wide),
        "atanf(x)": np.arctan(wide),
        "normcdff(x)": special.ndtr(wide),
        "rsqrtf(x)": wide**-0.5,
        "__expf(x)": np.exp(wide),
        "exp10f(x)": 10**wide,
        "sinpif(x)": np.sin(np.pi * wide),
        "powf(x, 1.5f)": wide**1.5,
        "fmodf(x, .3f)": np.fmod(x, np.float32(0.3)),
        "fmaxf(x, NAN)": x,
        "ldexpf(x, 3)": 8 * x,
        "norm3df(x, 1, 2)": (wide**2 + 5) ** 0.5,
        "rnorm3df(x, 1, 2)": (wide**2 + 5) ** -0.5,
        "llroundf(x)": wide.round(),
        "__sad(x, 2, 1) + __usad(x, 2, 1)": 2 * abs(np.floor(wide) - 2) + 2,
    }
    lines = ["__global__ void k(float* in, float* out) {", "float x = in[threadIdx.x];"]
    for row, call in enumerate(expected):
        lines.append(f"out[{row} * 64 + threadIdx.x] = {call};")
    out = np.zeros((len(expected), 64), np.float32)
    mk.Kernel("\n".join([*lines, "}"]), "k")(1, 64, (x, out))
    for found, (call, wanted) in zip(out, expected.items(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=3e-6, atol=1e-6, err_msg=call)


def test_denormals_survive_and_conversions_saturate():
    x = np.resize(np.array([1e-40, 3e10, -3e10, np.nan], np.float32), 64)
    halved = elementwise("x * 0.5f", "float", np.float32, x=("float", x))
    assert halved[0] == x[0] * np.float32(0.5) != 0
    converted = elementwise("x", "int", np.int32, x=("float", x))
    assert converted[:4].tolist() == [0, 2**31 - 1, -(2**31), 0]


@pytest.mark.parametrize(
    ("kind", "dtype"), [("half", np.float16), ("__nv_bfloat16", ml_dtypes.bfloat16)]
)
def test_sixteen_bit_floats_bit_for_bit(kind, dtype, rng):
    def same(got, expected):
        np.testing.assert_array_equal(
            got.astype(np.float32), expected.astype(np.float32)
        )

    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    other = rng.permutation(every)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        wide_other = other.astype(np.float32)
        same(elementwise("x", "float", np.float32, x=(kind, every)), wide)
        ties = (wide + np.roll(wide, -1)) / 2
        floats = np.concatenate(
            [
                ties,
                np.nextafter(ties, 0),
                rng.integers(0, 2**32, 2**16, np.uint32).view(np.float32),
            ]
        )
        same(elementwise("x", kind, dtype, x=("float", floats)), floats.astype(dtype))
        pair = {"x": (kind, every), "y": (kind, other)}
        same(
            elementwise("__hadd(x, y)", kind, dtype, **pair),
            (wide + wide_other).astype(dtype),
        )
        same(
            elementwise("x < y ? x * y : -x", kind, dtype, **pair),
            np.where(wide < wide_other, wide * wide_other, -wide).astype(dtype),
        )


def test_half2(rng):
    source = """__global__ void k(half2* x, const half2* y) {
        int i = threadIdx.x;
        x[i] = __hfma2(x[i], __floats2half2_rn(2, 3), __ldg(y + i)); }"""
    x, y = rng.normal(size=(2, 40, 2)).astype(np.float16)
    expected = (x.astype(np.float64) * [2, 3] + y).astype(np.float16)
    mk.Kernel(source, "k")(1, 40, (x, y))
    np.testing.assert_array_equal(x, expected)


def test_halves_of_pairs(rng):
    source = """__global__ void k(const half2* x, half2* y) {
        y[0] = __low2half2(x[0]);
        y[1] = __high2half2(x[0]);
        y[2] = __lows2half2(x[0], x[1]);
        y[3] = __highs2half2(x[0], x[1]); }"""
    x = rng.normal(size=4).astype(np.float16)
    y = np.zeros(8, np.float16)
    mk.Kernel(source, "k")(1, 1, (x, y))
    np.testing.assert_array_equal(y, x[[0, 0, 1, 1, 0, 2, 1, 3]])


def test_printf(capsys):
    source = r"""__global__ void k(float x) {
        printf("%d|%5u|%-6.2f|%s|%llx|%c|%e|100%%\n",
               -3, threadIdx.x, x, "word", 1ull << 40, 'z', 1e-3); }"""
    mk.Kernel(source, "k")(1, 2, (2.5,))
    assert capsys.readouterr().out == "".join(
        f"-3|    {i}|2.50  |word|10000000000|z|1.000000e-03|100%\n" for i in (0, 1)
    )


def test_more_than_48_kib_of_dynamic_shared_memory():
    source = """__global__ void k(int* out) {
        __shared__ char first;
        extern __shared__ int rows[][1000];
        if (threadIdx.x == 0) first = 7;
        rows[14][threadIdx.x] = threadIdx.x;
        __syncthreads();
        out[threadIdx.x] = rows[14][999 - threadIdx.x] + first; }"""
    out = np.zeros(1000, np.int32)
    mk.Kernel(source, "k")(1, 1000, (out,), shared_mem=60_000)
    np.testing.assert_array_equal(out, np.arange(1000)[::-1] + 7)


def test_a_large_local_array_in_every_thread():
    source = """__global__ void k(int* x) {
        int mine[20000];
        for (int i = 0; i < 20000; i++) mine[i] = i + threadIdx.x;
        __syncthreads();
        x[threadIdx.x] = mine[x[threadIdx.x]]; }"""
    x = np.arange(64, dtype=np.int32) * 300
    mk.Kernel(source, "k")(1, 64, (x,))
    np.testing.assert_array_equal(x, np.arange(64) * 301)


@pytest.mark.parametrize("name", ["norm", "rnorm", "norm3d", "erfinv", "y1"])
def test_a_kernel_may_have_the_name_of_a_rare_math_function(name):
    kernel = mk.Kernel(f"__global__ void {name}(float* x) {{ *x = 7; }}", name)
    x = np.zeros(1, np.float32)
    kernel(1, 1, (x,))
    assert x[0] == 7
    nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")
    assert name in nvrtc.compile_for(kernel.unit, 75).kernels[name]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["compile", "inspect"])
def test_type_traits_and_limits(compiler):
    if compiler == "inspect":
        pytest.importorskip("anycuda.gpu.nvrtc")
    source = """#include <cuda/std/limits>
    #include <cuda/std/type_traits>
    template <class T> using Limits = cuda::std::numeric_limits<T>;
    static_assert(Limits<int8_t>::min() == -128 && Limits<short>::max() == 32767);
    static_assert(Limits<uint64_t>::max() + 1 == 0 && Limits<int>::lowest() == INT_MIN);
    static_assert(Limits<float>::lowest() == -FLT_MAX && Limits<double>::min() > 0);
    static_assert(cuda::std::is_same_v<std::decay_t<const int (&)[2]>, const int*>);
    static_assert(std::is_same_v<std::remove_const_t<int* const volatile>,
                                 int* volatile>);
    static_assert(std::is_same_v<std::remove_reference_t<const int&&>, const int>);
    static_assert(std::is_integral<const uint8_t>::value && !std::is_integral_v<float>);
    static_assert(std::is_floating_point_v<double> && !std::is_floating_point_v<half>);
    static_assert(std::is_signed_v<int8_t> && !std::is_signed<unsigned>::value);
    __global__ void k() {}"""
    assert getattr(mk.Kernel(source, "k"), compiler)()
