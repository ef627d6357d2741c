"""What surrounds the kernels: arguments, kinds of array, graphs, presets and the tools
for measuring."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import minikernels as mk
from anycuda import devices
from minikernels import gemm
from minikernels.runtime import Graph

A, B = np.ones((3, 4), np.float32), np.ones((4, 5), np.float32)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"a": [[1.0]]}, TypeError, "a must be a NumPy"),
        ({"a": A[0]}, ValueError, "a must have two dimensions"),
        (
            {"b": B.astype(np.float64)},
            TypeError,
            "b must be float32, float16 or bfloat16, not float64",
        ),
        ({"b": B.astype(np.float16)}, TypeError, "a and b must have one type"),
        ({"b": B.T}, ValueError, "as many columns as b has rows"),
        ({"a": np.broadcast_to(A[0], (2**31, 4))}, ValueError, "a side may be at most"),
        (
            {"bias": np.ones(4, np.float32)},
            ValueError,
            r"bias must have the shape \(5,\)",
        ),
        ({"bias": np.ones(5)}, TypeError, "bias must be float32"),
        (
            {"out": np.ones((5, 3), np.float32)},
            ValueError,
            r"out must have the shape \(3, 5\)",
        ),
        (
            {"out": np.broadcast_to(np.float32(0), (3, 5))},
            ValueError,
            "out is read-only",
        ),
        (
            {"out": sliding_window_view(np.ones(7, np.float32), 5, writeable=True)},
            ValueError,
            "axes of out overlap",
        ),
        ({"out": B[1:]}, ValueError, "out overlaps b"),
        ({"relu": "yes"}, TypeError, "relu must be True or False"),
        ({"kernel": "fast"}, ValueError, "kernel must be one of auto, naive"),
        ({"kernel": "tensor_core"}, TypeError, "float16 or bfloat16"),
        (
            {"preset": "huge"},
            ValueError,
            "preset must be one of small, medium, large, volta, ampere",
        ),
        ({"preset": 3}, TypeError, "preset must be a name or a Preset"),
        (
            {"kernel": "naive", "preset": "small"},
            ValueError,
            "preset does not apply to naive",
        ),
        (
            {"kernel": "vectorized", "preset": gemm.Preset(6, 6, 6, 3, 3)},
            ValueError,
            "multiples of 4",
        ),
        (
            {"kernel": "warp_tiled", "preset": gemm.Preset(8, 8, 8, 4, 4)},
            ValueError,
            "4 × 8 thread tiles",
        ),
        (
            {"preset": gemm.Preset(128, 128, 512, 8, 8)},
            ValueError,
            "bytes of shared memory",
        ),
    ],
)
def test_bad_arguments_are_named(change, error, words):
    with pytest.raises(error, match=words):
        gemm.matmul(**{"a": A, "b": B} | change)


@pytest.mark.parametrize(
    ("kernel", "words"), [("hopper", "only an sm_90 GPU"), ("cublas", "needs a GPU")]
)
def test_a_kernel_that_cannot_run_here_says_why(on_cpu, kernel, words):
    with pytest.raises(ValueError, match=words):
        gemm.matmul(A.astype(np.float16), B.astype(np.float16), kernel=kernel)


def test_tensor_cores_before_sm_80_refuse_bfloat16():
    with (
        mk.use(replace(devices.cpu(), arch=75)),
        pytest.raises(ValueError, match="needs sm_80 for bfloat16"),
    ):
        gemm.matmul(A.astype("bfloat16"), B.astype("bfloat16"), kernel="tensor_core")


@pytest.mark.parametrize(
    ("sizes", "error", "words"),
    [
        ((64, 64, 0, 4, 4), ValueError, "block_k must be a whole number, 1 or more"),
        ((64, 64.0, 8, 4, 4), TypeError, "block_n must be a whole number"),
        (
            (65, 64, 8, 4, 4),
            ValueError,
            r"block_m \(65\) must be a multiple of thread_m",
        ),
        ((256, 256, 8, 4, 4), ValueError, "4096 threads"),
        ((64, 64, 8, 32, 32), ValueError, "1024 sums"),
    ],
)
def test_bad_tile_sizes_are_named(sizes, error, words):
    with pytest.raises(error, match=words):
        gemm.Preset(*sizes)


def test_out_may_lie_between_the_elements_of_an_input(problem):
    case = problem(6, 6, 6, "float32")
    both = mk.asarray(case.a.repeat(2, axis=1))
    case.check(gemm.matmul(both[:, ::2], mk.asarray(case.b), out=both[:, 1::2]))


def test_either_byte_order(problem):
    case = problem(6, 7, 5, "float32")
    case.check(gemm.matmul(case.a.astype(">f4"), case.b))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_give_a_tensor(problem, dtype):
    torch = pytest.importorskip("torch")
    place = "cuda" if mk.device().kind == "gpu" and torch.cuda.is_available() else "cpu"
    case = problem(70, 33, 24, dtype)
    a, b = (
        torch.tensor(x.astype(np.float32), device=place).to(getattr(torch, dtype))
        for x in (case.a, case.b)
    )
    result = gemm.matmul(a, b)
    assert isinstance(result, torch.Tensor) and result.device == a.device
    case.check(result)


def test_a_graph_sees_new_values(path, problem):
    kernel, dtype = path
    old = problem(9, 21, 13, dtype)
    new = problem(9, 21, 13, dtype, seed=1)
    a, b, out = mk.asarray(old.a), mk.asarray(new.b), mk.empty((9, 13), dtype)
    gemm.matmul(a, b, kernel=kernel, out=out)
    graph = Graph(lambda: gemm.matmul(a, b, kernel=kernel, out=out))
    a.view(np.uint8)[...] = mk.asarray(new.a).view(np.uint8)
    graph()
    new.check(out)


@pytest.mark.parametrize("m", [1, 32, 200])
def test_each_product_in_a_chain_waits_for_the_last(rng, m):
    """Some kernels are launched before their predecessor ends.

    Each matmul here moves the columns along by one.
    """
    start = rng.standard_normal((m, 256)).astype(np.float16)
    x = mk.asarray(start)
    y = mk.empty(start.shape, np.float16)
    shift = mk.asarray(np.roll(np.eye(256), 1, 1), np.float16)

    def chain():
        for _ in range(10):
            gemm.matmul(gemm.matmul(x, shift, out=y), shift, out=x)

    chain()
    Graph(chain)()
    assert np.array_equal(mk.asnumpy(x), np.roll(start, 40, 1))


def test_the_reference():
    a = np.array([[1, 2], [3, 4]], np.float16)
    b = np.array([[5, -6], [7, -8]], np.float16)
    assert gemm.cpu_matmul(a, b).tolist() == [[19, -22], [43, -50]]
    layer = gemm.cpu_matmul(a, b, bias=np.array([1, 30]), relu=True)
    assert layer.tolist() == [[20, 8], [44, 0]]


def test_compare_matrices():
    with_infinity = np.array([[1, np.inf, 3]])
    assert gemm.compare_matrices(with_infinity, np.array([[1.5, np.inf, 1]])) == 2
    with_nan = np.array([[0, np.nan]])
    assert gemm.compare_matrices(with_nan, with_nan) == np.inf
    with pytest.raises(ValueError, match="shape"):
        gemm.compare_matrices(A, B)


def test_random_init():
    first, second = (
        mk.asnumpy(gemm.random_init(mk.empty((40, 50)), 2, 5, seed=1)) for _ in range(2)
    )
    assert np.array_equal(first, second)
    assert 2 <= first.min() < 2.1
    assert 4.9 < first.max() <= 5


def test_benchmark_kernel_takes_a_name_or_a_function():
    for kernel in (
        "tiled",
        lambda a, b, out: gemm.matmul(a, b, kernel="naive", out=out),
    ):
        stats = gemm.benchmark_kernel(kernel, 20, 30, 40, warmup=0, iterations=2)
        assert stats.gflops == pytest.approx(
            2 * 20 * 30 * 40 / stats.kernel_time_ms / 1e6
        )
        assert (stats.cublas_ratio is None) == (mk.device().kind == "cpu")
        assert stats.device == mk.device().name and stats.device in str(stats)


def test_benchmark_kernel_does_not_time_a_wrong_result():
    with pytest.raises(ValueError, match=r"kernel is wrong: \[19, 0\]"):
        gemm.benchmark_kernel(
            lambda a, b, out: gemm.matmul(a[:-1], b, out=out[:-1]), 20, 30, 40
        )
    with pytest.raises(ValueError, match="k must be from 1 to"):
        gemm.benchmark_kernel("auto", 4, 4, 0)


def test_the_timer_must_be_started_and_stopped():
    timer = gemm.GpuTimer()
    with pytest.raises(RuntimeError, match="not been started"):
        timer.stop()
    timer.start()
    with pytest.raises(RuntimeError, match="not been stopped"):
        timer.elapsed_ms()
    timer.stop()
    assert timer.elapsed_ms() == timer.ms


def test_numpy_integers_do_not_wrap_round():
    assert gemm.Preset(*np.array([128, 128, 8, 8, 8], np.uint8)).threads == 256
    stats = gemm.benchmark_kernel(
        "auto", *np.array([20, 30, 40], np.uint8), warmup=0, iterations=1
    )
    assert stats.gflops == pytest.approx(2 * 20 * 30 * 40 / stats.kernel_time_ms / 1e6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kernel": "tensor_core"}, "float16 or bfloat16"),
        ({"dtype": "fp16"}, "dtype must be a type such as float32.*not 'fp16'"),
        ({"k": 2**31}, "k must be from 1 to 2,147,418,112"),
        ({"iterations": 2.5}, "iterations must be a whole number"),
    ],
)
def test_benchmark_kernel_refuses_before_it_allocates(change, words):
    with pytest.raises((TypeError, ValueError), match=words):
        gemm.benchmark_kernel(
            **{"kernel": "auto", "m": 2**24, "n": 2**24, "k": 2**24} | change
        )


def test_random_init_refuses_what_it_cannot_fill():
    with pytest.raises(TypeError, match="array must hold floating-point numbers"):
        gemm.random_init(np.zeros(4, int))
    with pytest.raises(ValueError, match="array is read-only"):
        gemm.random_init(np.broadcast_to(1.0, 4))
    with pytest.raises(ValueError, match="seed"):
        gemm.random_init(np.zeros(4), seed=-1)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_on_the_cpu_a_row_has_the_same_bits_among_any_others(on_cpu, problem, dtype):
    """Few rows are streamed, many go in tiles, and 101 make a block of each kind."""
    case = problem(101, 107, 405, dtype)
    c = gemm.matmul(case.a, case.b, bias=case.bias)
    case.check(c, bias=True)
    for rows in 1, 12, 13, 95:
        last = gemm.matmul(case.a[-rows:], case.b, bias=case.bias)
        np.testing.assert_array_equal(last, c[-rows:])
