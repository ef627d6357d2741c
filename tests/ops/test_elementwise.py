import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import minikernels as mk
from anycuda.source.scanner import declarations
from minikernels import ops
from minikernels.ops.tuned import layout
from tools.kernel_lists.ops import instances

FLOATS = ["float32", "float16", "bfloat16"]
TYPES = [
    *FLOATS,
    "float64",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "bool",
]
MASKS = ["uint8", "int8", "float16", "float32"]
inf = np.inf
nan = np.nan


def numbers(rng, shape, dtype):
    """Mostly small, so that both operands matter, but some integers of any size."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind not in "iu":
        return np.asarray(8 * rng.standard_normal(shape)).astype(dtype)
    info = np.iinfo(dtype)
    wide = rng.integers(info.min, info.max, shape, dtype)
    small = rng.integers(max(info.min, -12), 12, shape, dtype)
    return np.where(rng.random(shape) < 0.2, wide, small)


def scattered(rng, shape, dtype):
    """A device view with shuffled axes, gaps and reversals.

    It comes with the same view on the host, and the memory under the two.
    """
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 2, -1, -2], len(shape))
    margins = rng.random(len(shape)) < 0.3
    host = numbers(
        rng, [shape[axis] * abs(steps[axis]) + margins[axis] for axis in order], dtype
    )
    device = mk.asarray(host)
    cut = (*(slice(int(margin), None) for margin in margins), ...)
    step = (*(slice(None, None, int(each)) for each in steps), ...)
    axes = tuple(np.argsort(order))
    views = [each.transpose(axes)[cut][step] for each in (device, host)]
    return *views, (device, host)


def numpy_logaddexp2(x, y):
    with np.errstate(invalid="ignore"):
        return np.logaddexp2(
            np.asarray(x).astype(np.float64), np.asarray(y).astype(np.float64)
        )


def assert_rounded(result, exact, dtype="float32", atol=5e-7):
    """Within half a step of the result's type, and a few float32 roundings."""
    result = mk.asnumpy(result)
    assert result.dtype == dtype and result.shape == np.shape(exact)
    info = ml_dtypes.finfo(result.dtype)
    exact = np.where(
        np.abs(exact) > float(info.max) * (1 + float(info.eps) / 4),
        np.copysign(inf, exact),
        exact,
    )
    np.testing.assert_allclose(
        result.astype(np.float64), exact, rtol=float(info.eps) / 2 + 3e-7, atol=atol
    )


def test_the_pages_examples():
    x = np.arange(1, 9, dtype=np.float32).reshape(4, 2)
    np.testing.assert_array_equal(ops.logaddexp2(x, x), x + 1)
    mask = np.arange(7, -1, -1, dtype=np.uint8).reshape(4, 2)
    assert_rounded(
        ops.masked_scale(x - 1, mask, 1.2).ravel(), [0, 7.2, 12, 14.4, 14.4, 12, 7.2, 0]
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("other", ["same", "float64"])
def test_logaddexp2_of_extremes(dtype, other):
    values = np.array([-inf, -60000, -200, -0.0, 0, 1, 200, 60000, inf, nan]).astype(
        dtype
    )
    x, y = (grid.copy() for grid in np.meshgrid(values, values))
    y = y if other == "same" else y.astype(other)
    result = ops.logaddexp2(x, y, dtype=dtype)
    assert_rounded(result, numpy_logaddexp2(x, y), dtype)
    assert result[0, 0] == -inf and result[8, 8] == inf and result[6, 6] == 201
    np.testing.assert_allclose(
        ops.reference.logaddexp2(x, y), numpy_logaddexp2(x, y), rtol=1e-14
    )


def test_logaddexp2_keeps_the_digits_of_a_tiny_result():
    y = -np.arange(1, 140, dtype=np.float32)
    assert_rounded(
        ops.logaddexp2(np.zeros_like(y), y), numpy_logaddexp2(0, y), atol=3e-45
    )


def test_logaddexp2_is_within_two_float32_steps_at_every_gap(rng):
    y = -np.concatenate([4 * rng.random(50_000), 40 * rng.random(50_000)]).astype(
        np.float32
    )
    np.testing.assert_allclose(
        ops.logaddexp2(np.zeros_like(y), y), numpy_logaddexp2(0, y), rtol=2 * 2.0**-23
    )


@pytest.mark.parametrize("shape", [(5, 32), (70, 96), (33, 45), (3, 7, 64)])
def test_a_transposed_operand(rng, shape):
    x = numbers(rng, shape, "float16")
    y = numbers(rng, shape[::-1], "float32")
    plain = mk.asarray(x)
    transposed = mk.asarray(y).T
    assert_rounded(ops.logaddexp2(plain, transposed), numpy_logaddexp2(x, y.T))
    assert_rounded(
        ops.masked_scale(transposed, plain, 3), 3.0 * x.astype(np.float64) * y.T
    )


def test_all_pairs_of_types_share_one_kernel(rng, monkeypatch):
    launched = set()
    launch = mk.Kernel.__call__
    monkeypatch.setattr(
        mk.Kernel,
        "__call__",
        lambda self, *args: (launched.add(self.name), launch(self, *args)),
    )
    for (x_type, y_type), dtype in zip(
        itertools.product(TYPES, TYPES), itertools.cycle(FLOATS)
    ):
        x, host_x, _ = scattered(rng, (3, 1, 13), x_type)
        y, host_y, _ = scattered(rng, (5, 13), y_type)
        assert_rounded(
            ops.logaddexp2(x, y, dtype=dtype), numpy_logaddexp2(host_x, host_y), dtype
        )
    assert launched == {"logaddexp2_strided"}
    for x_type, y_type in itertools.product(TYPES, TYPES):
        x = numbers(rng, 67, x_type)
        y = numbers(rng, 67, y_type)
        assert_rounded(ops.logaddexp2(x, y), numpy_logaddexp2(x, y))
    assert len(launched) == 1 + len(FLOATS)


@settings(max_examples=150)
@given(
    shapes=mutually_broadcastable_shapes(num_shapes=2, max_dims=8, max_side=3)
    | mutually_broadcastable_shapes(num_shapes=2, min_dims=8, max_dims=8, max_side=2)
    | mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=19),
    types=st.tuples(
        st.sampled_from(TYPES), st.sampled_from(TYPES), st.sampled_from(FLOATS)
    ),
    seed=st.integers(0, 2**32),
)
def test_logaddexp2_of_any_views(shapes, types, seed):
    rng = np.random.default_rng(seed)
    all_shapes = *shapes.input_shapes, shapes.result_shape
    (x, host_x, _), (y, host_y, _), (out, host_out, under) = map(
        scattered, [rng] * 3, all_shapes, types
    )
    assert ops.logaddexp2(x, y, out=out) is out
    assert_rounded(out, numpy_logaddexp2(host_x, host_y), types[2])
    host_out[...] = mk.asnumpy(out)
    assert mk.asnumpy(under[0]).tobytes() == under[1].tobytes(), (
        "the gaps in out were written"
    )
    assert mk.asnumpy(x).tobytes() == host_x.tobytes()


@settings(max_examples=60)
@given(
    shape=st.lists(st.integers(1, 2), max_size=10)
    | st.lists(st.integers(0, 13), max_size=3),
    dtype=st.sampled_from(FLOATS),
    mask_type=st.sampled_from(MASKS),
    seed=st.integers(0, 2**32),
)
def test_masked_scale_of_any_views(shape, dtype, mask_type, seed):
    rng = np.random.default_rng(seed)
    (x, host_x, _), (mask, host_mask, _), (out, _, _) = (
        scattered(rng, shape, t) for t in (dtype, mask_type, dtype)
    )
    ops.masked_scale(x, mask, -0.3, out=out)
    assert_rounded(
        out, host_x.astype(np.float64) * host_mask.astype(np.float64) * -0.3, dtype
    )


@pytest.mark.parametrize(("dtype", "mask_type"), list(itertools.product(FLOATS, MASKS)))
def test_masked_scale_works_in_float32_and_rounds_once(rng, dtype, mask_type):
    x = numbers(rng, 4099, dtype)
    mask = numbers(rng, 4099, mask_type)
    # 30000 * 100 would overflow float16 on the way.
    x[:3] = [inf, nan, 30000]
    mask[:3] = [0, 0, 100]
    with np.errstate(invalid="ignore"):
        expected = (
            x.astype(np.float32) * mask.astype(np.float32) * np.float32(0.007)
        ).astype(dtype)
    result = ops.masked_scale(x, mask, 0.007)
    np.testing.assert_array_equal(
        result.astype(np.float32), expected.astype(np.float32)
    )
    assert_rounded(result, ops.reference.masked_scale(x, mask, 0.007), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_length_and_start_near_a_pack(rng, dtype):
    host_x = numbers(rng, 2100, dtype)
    host_y = numbers(rng, 2100, dtype)
    x = mk.asarray(host_x)
    y = mk.asarray(host_y)
    for start, size in itertools.product([0, 1, 4, 8], [1, 7, 8, 9, 1023, 2048, 2049]):
        out = mk.asarray(np.zeros(2100, dtype))
        part = slice(start, start + size)
        ops.logaddexp2(x[part], y[part], out=out[part])
        expected = np.zeros(2100)
        expected[part] = numpy_logaddexp2(host_x[part], host_y[part])
        assert_rounded(out, expected, dtype)


def test_views_of_device_arrays_are_not_copied(rng, monkeypatch):
    x, y, out = (
        scattered(rng, shape, "float32")[0] for shape in [(6, 1, 5), (7, 5), (6, 7, 5)]
    )
    monkeypatch.setattr(
        mk.runtime.Call, "empty", lambda *_: pytest.fail("memory was allocated")
    )
    assert ops.logaddexp2(x, y, out=out) is out


@pytest.mark.parametrize("place", [mk.asarray, np.array])
@pytest.mark.parametrize(
    "source", [np.s_[:5000], np.s_[1:5001], np.s_[4999::-1], np.s_[17:18]]
)
def test_out_may_overlap_an_input(rng, place, source):
    host = numbers(rng, 5001, "float32")
    x = place(host)
    ops.logaddexp2(x[source], x[:5000], out=x[:5000])
    assert_rounded(x[:5000], numpy_logaddexp2(host[source], host[:5000]))


def test_numbers_lists_and_awkward_host_arrays(rng):
    assert_rounded(ops.logaddexp2(3, 3.0), np.array(4.0))
    assert_rounded(ops.logaddexp2([1, 2], True), numpy_logaddexp2([1, 2], 1))
    x = numbers(rng, 9, "float32")
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    for awkward in (x.astype(">f4"), unaligned, np.broadcast_to(x, (4, 9))):
        assert_rounded(ops.logaddexp2(awkward, 1), numpy_logaddexp2(awkward, 1))
        assert_rounded(
            ops.masked_scale(awkward, awkward, 2), 2 * awkward.astype(np.float64) ** 2
        )
    assert_rounded(
        ops.logaddexp2(np.array([0, 1, 255], np.uint8).view(bool), 1),
        numpy_logaddexp2([0, 1, 1], 1),
    )


def test_pytorch_tensors_on_the_host():
    torch = pytest.importorskip("torch")
    x = torch.linspace(-5, 5, 12).reshape(3, 4).bfloat16()
    result = ops.logaddexp2(x.T, x[:, 0], dtype=torch.float32)
    torch.testing.assert_close(result, torch.logaddexp2(x.T.float(), x[:, 0].float()))


def test_axes_merge_where_memory_runs_on():
    x = np.empty((4, 5, 6), np.float32)
    row = np.empty(6, np.uint8)
    assert layout.merged_axes(x.shape, [x, row, x]) == [
        (20, [24, 0, 24]),
        (6, [4, 1, 4]),
    ]
    assert layout.merged_axes(x.T.shape, [x.T, x.T]) == [(120, [4, 4])]


f32 = np.zeros((2, 3), np.float32)
colliding = np.lib.stride_tricks.as_strided(f32, (2, 3), (4, 4))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ops.logaddexp2(f32.astype(complex), f32), TypeError, "type of x"),
        (lambda: ops.logaddexp2(f32, None), TypeError, "type of y"),
        (lambda: ops.logaddexp2(f32, f32, dtype="float64"), TypeError, "dtype"),
        (lambda: ops.logaddexp2(f32, f32, dtype="wide"), TypeError, "dtype"),
        (
            lambda: ops.logaddexp2(f32, f32, dtype="float16", out=f32),
            TypeError,
            "out holds float32",
        ),
        (lambda: ops.logaddexp2(f32, f32, out=[0]), TypeError, "out must be an array"),
        (
            lambda: ops.logaddexp2(np.zeros((1,) * 9), f32),
            ValueError,
            "x has 9 dimensions",
        ),
        (lambda: ops.logaddexp2(f32, f32.T), ValueError, "do not broadcast"),
        (lambda: ops.logaddexp2(f32[0], f32[0], out=f32), ValueError, "result's shape"),
        (
            lambda: ops.logaddexp2(f32, f32, out=np.broadcast_to(f32, (2, 3))),
            ValueError,
            "read-only",
        ),
        (lambda: ops.logaddexp2(f32, f32, out=colliding), ValueError, "overlap"),
        (lambda: ops.masked_scale(f32.astype(float), f32, 1), TypeError, "type of x"),
        (lambda: ops.masked_scale(f32, f32 > 0, 1), TypeError, "type of mask"),
        (lambda: ops.masked_scale(f32, f32[0], 1), ValueError, "not broadcast"),
        (lambda: ops.masked_scale(f32, f32, "2"), TypeError, "scale"),
        (
            lambda: ops.masked_scale(f32, f32, 1, out=f32.astype("float16")),
            TypeError,
            "type of x",
        ),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_instances_name_every_kernel():
    declared = {
        each.name for kernel in instances() for each in declarations(kernel.source)
    }
    assert {kernel.name.split("<")[0] for kernel in instances()} == declared


def test_python_values_that_are_no_array_or_number_are_named():
    with pytest.raises(ValueError, match="y must have rows of one length"):
        ops.logaddexp2(1, [[1], [1, 2]])
    with pytest.raises(TypeError, match="scale must be one real number"):
        ops.masked_scale(np.ones(2, np.float32), np.ones(2, np.uint8), 10**400)
