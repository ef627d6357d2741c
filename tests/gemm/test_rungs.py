"""Every kernel, on the inputs that break kernels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minikernels as mk
from minikernels import gemm
from minikernels.gemm import kernels
from minikernels.runtime import ceil_div

SIDES = st.one_of(
    st.integers(1, 150),
    st.sampled_from([7, 8, 31, 32, 33, 64, 65, 127, 128, 129, 136, 257]),
)


@settings(max_examples=20)
@given(
    m=SIDES,
    k=SIDES,
    n=SIDES,
    bias=st.booleans(),
    relu=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_shape(path, problem, m, k, n, bias, relu, seed):
    kernel, dtype = path
    case = problem(m, k, n, dtype, seed)
    # cuBLAS rounds before the bias is added, and again after.
    bias &= path != ("cublas", "float16")
    added = case.bias if bias else None
    c = gemm.matmul(case.a, case.b, kernel=kernel, bias=added, relu=relu)
    case.check(c, bias, relu)


@pytest.mark.parametrize(
    "shape",
    [(33, 32, 32), (1, 1, 1), (0, 5, 3), (5, 3, 0), (5, 0, 3), (3, 1001, 5)],
    ids=str,
)
def test_edges(path, problem, shape):
    case = problem(*shape, path[1])
    case.check(gemm.matmul(case.a, case.b, kernel=path[0]))


def test_an_empty_sum_leaves_the_bias(path, problem):
    case = problem(4, 0, 9, path[1])
    c = gemm.matmul(case.a, case.b, kernel=path[0], bias=case.bias, relu=True)
    case.check(c, bias=True, relu=True)


@pytest.mark.parametrize("kernel", kernels.SIMPLE + kernels.THREAD_TILED)
def test_float16_with_an_odd_k_is_summed_in_float32_on_the_lower_rungs_too(
    problem, kernel
):
    case = problem(19, 301, 21, "float16")
    case.check(gemm.matmul(case.a, case.b, kernel=kernel, bias=case.bias), bias=True)


def misaligned(values):
    """A contiguous device array that starts one element past a multiple of 16 bytes."""
    longer = mk.asarray(np.concatenate([values.ravel()[:1], values.ravel()]))
    return longer[1:].reshape(values.shape)


def test_layout_does_not_matter(path, problem):
    kernel, dtype = path
    case = problem(24, 40, 16, dtype)
    case.check(gemm.matmul(case.a, case.b, kernel=kernel))
    transposed = mk.asarray(case.a.T).T
    sliced = mk.asarray(case.b.repeat(2, axis=1))[:, ::2]
    for a, b in [
        (transposed, sliced),
        (misaligned(case.a), misaligned(case.b)),
        (np.asfortranarray(case.a), case.b),
    ]:
        case.check(gemm.matmul(a, b, kernel=kernel))


def test_out_gets_the_product_whatever_it_held(path, problem):
    kernel, dtype = path
    case = problem(24, 40, 16, dtype)
    a = mk.asarray(case.a)
    b = mk.asarray(case.b)
    stale = np.full((24, 16), np.nan, dtype)
    wider = mk.asarray(np.full((24, 19), 7, dtype))
    for out in (mk.asarray(stale), misaligned(stale), wider[:, 3:]):
        assert gemm.matmul(a, b, kernel=kernel, out=out) is out
        case.check(out)
    assert (mk.asnumpy(wider)[:, :3] == 7).all()
    assert np.array_equal(mk.asnumpy(a), case.a)
    assert np.array_equal(mk.asnumpy(b), case.b)
    case.check(gemm.matmul(case.a, case.b, kernel=kernel, out=stale))


def test_out_may_not_overlap_an_input(path):
    square = mk.asarray(np.ones((8, 8), path[1]))
    with pytest.raises(ValueError, match="out overlaps a"):
        gemm.matmul(
            square, mk.asarray(np.ones((8, 8), path[1])), kernel=path[0], out=square
        )


def test_a_nan_spoils_only_its_own_row_or_column(path, problem):
    case = problem(35, 21, 37, path[1])
    case.a[34, 0] = case.a[2, 20] = np.nan
    case.b[20, 36] = case.b[3, 0] = np.nan
    expected = np.zeros((35, 37), bool)
    expected[[2, 34]] = expected[:, [0, 36]] = True
    result = gemm.matmul(case.a, case.b, kernel=path[0], relu=True)
    assert np.array_equal(np.isnan(result.astype(np.float32)), expected)


@pytest.mark.parametrize("preset", ["small", "medium", "large", "ampere"])
@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [("register_blocked", "float32"), ("auto", "float32"), ("auto", "float16")],
)
def test_presets(problem, preset, kernel, dtype):
    case = problem(261, 41, 259, dtype)
    c = gemm.matmul(case.a, case.b, kernel=kernel, preset=preset, bias=case.bias)
    case.check(c, bias=True)


@pytest.mark.parametrize("kernel", kernels.THREAD_TILED)
def test_tiles_with_no_two_sides_alike(problem, kernel):
    case = problem(101, 61, 200, "float32")
    preset = gemm.Preset(48, 96, 24, 4, 12)
    case.check(gemm.matmul(case.a, case.b, kernel=kernel, preset=preset))


def test_auto_takes_tiles_that_only_register_blocked_can(problem):
    case = problem(40, 11, 30, "float32")
    case.check(gemm.matmul(case.a, case.b, preset=gemm.Preset(15, 14, 5, 3, 2)))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2051, 777, 2567), (2560, 1024, 4096)], ids=str)
def test_many_tiles_for_each_multiprocessor(path, problem, shape):
    if path == ("cublas", "float16"):
        pytest.skip("at such sizes cuBLAS may round partial sums to float16")
    case = problem(*shape, path[1])
    case.check(gemm.matmul(case.a, case.b, kernel=path[0]))


@pytest.mark.gpu
@pytest.mark.parametrize(("m", "n"), [(46349, 46352), (65535 * 128 + 3, 8)])
def test_more_than_two_to_the_31_outputs_and_more_rows_than_a_grid_has(
    path, problem, m, n
):
    import cupy

    case = problem(m, 2, n, path[1])
    if cupy.cuda.Device().mem_info[0] < 1.5 * m * n * case.a.itemsize:
        pytest.skip("the GPU has too little free memory")
    result = gemm.matmul(mk.asarray(case.a), mk.asarray(case.b), kernel=path[0])
    ends = np.concatenate([mk.asnumpy(result[:5]), mk.asnumpy(result[-40:])])
    del result
    cupy.get_default_memory_pool().free_all_blocks()
    case.a = np.concatenate([case.a[:5], case.a[-40:]])
    case.check(ends)


@pytest.mark.parametrize(("k", "n", "splits"), [(45, 37, 8), (3, 64, 5), (70, 1, 1)])
def test_the_plain_gemv_is_right_and_clean(problem, k, n, splits):
    case = problem(1, k, n, "float32")
    partial = np.full((splits, n), np.nan, np.float32)
    y = np.full((1, n), np.nan, np.float32)
    blocks = ceil_div(n, 32)
    with mk.xray() as reports:
        args = case.a, case.b, partial, n, k
        kernels.get("gemv_split_k")((blocks, splits), 32, args)
        kernels.get("sum_splits")(blocks, 32, (partial, y, n, splits))
    case.check(y)
    assert [report.findings for report in reports] == [[], []]
