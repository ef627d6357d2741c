import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minikernels as mk
from minikernels import quant
from minikernels.lm import OPERATIONS, LanguageModel
from minikernels.quant.tuned import launch, pick
from minikernels.runtime import Device
from minikernels.sampling import SamplingParams

TOLERANCE = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
every_dtype = pytest.mark.parametrize("dtype", TOLERANCE)
every_width = pytest.mark.parametrize("bits", [4, 8])
PORTABLE = [kernel for kernel in quant.KERNELS if kernel != "hopper"]
VARIANTS = [
    *((kernel, "float16", 4) for kernel in PORTABLE),
    *((kernel, "bfloat16", 8) for kernel in PORTABLE),
    ("tensor_core", "bfloat16", 4),
    ("gemv", "float32", 4),
]


def unpacked(w):
    """The weights that `w` stands for, worked out without the kernels."""
    words, ranges = mk.asnumpy(w.packed), mk.asnumpy(w.ranges).astype(float)
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    codes = bits.reshape(len(bits), -1, w.bits) @ 2 ** np.arange(w.bits)
    inputs = np.arange(w.shape[0])
    scale, offset = np.moveaxis(ranges[inputs // w.group_size], -1, 0)
    return codes.T[inputs] * scale + offset


def check_product(rng, kernel, dtype, bits, m, k, n, group_size):
    w = quant.quantize(rng.normal(0.3, 1, (k, n)).astype(dtype), bits, group_size)
    if kernel != "auto" and pick.unsupported_reason(kernel, w, mk.device()):
        return
    x, bias = rng.normal(0, 1, (m, k)).astype(dtype), rng.normal(0, 1, n).astype(dtype)
    found = quant.matmul(x, w, bias=bias, kernel=kernel)
    expected = x.astype(float) @ unpacked(w) + bias.astype(float)
    assert found.dtype == dtype
    tolerance = TOLERANCE[dtype] * max(1, abs(expected).max(), k**0.5)
    np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("kernel", "dtype", "bits"), VARIANTS)
@settings(max_examples=6)
@given(
    m=st.sampled_from([1, 3, 8, 9, 17]),
    k=st.sampled_from([1, 31, 96, 576, 1100]),
    n=st.sampled_from([1, 15, 17, 33]),
    group_size=st.sampled_from([7, 32, 128, 5000]),
)
def test_a_kernel_multiplies_by_the_unpacked_weights(
    kernel, dtype, bits, m, k, n, group_size
):
    check_product(np.random.default_rng(0), kernel, dtype, bits, m, k, n, group_size)


@pytest.mark.gpu
@every_width
@pytest.mark.parametrize("m", [1, 16, 100, 300])
@pytest.mark.parametrize(("k", "n"), [(4096, 14_336), (2080, 4099)])
def test_real_sizes(rng, bits, m, k, n):
    check_product(rng, "auto", "float16", bits, m, k, n, 128)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "bits"), [("bfloat16", 4), ("float16", 8)])
@pytest.mark.parametrize(
    ("m", "k", "n", "group_size"),
    [
        (1, 1, 4, 32),
        (17, 2500, 68, 32),
        (33, 1100, 8452, 96),
        (65, 1300, 8452, 5000),
        (130, 1300, 4100, 64),
        (250, 1300, 8452, 384),
        (9, 4000, 260, 96),
        (70, 5000, 2052, 384),
    ],
)
def test_hopper_with_ragged_tiles(rng, dtype, bits, m, k, n, group_size):
    if mk.device().arch != 90:
        pytest.skip("needs sm_90")
    check_product(rng, "hopper", dtype, bits, m, k, n, group_size)


@every_width
@pytest.mark.parametrize("kernel", ["tensor_core", "auto"])
@pytest.mark.parametrize("size", [1e-15, 1e-4, 1e10, 1e25])
def test_bfloat16_weights_of_any_size(rng, kernel, bits, size):
    """The fast ways to unpack them go through subnormal numbers."""
    w = quant.quantize(rng.normal(0, size, (128, 16)).astype("bfloat16"), bits)
    if kernel != "auto" and pick.unsupported_reason(kernel, w, mk.device()):
        pytest.skip("needs sm_80")
    x = rng.normal(0, 1, (9, 128)).astype("bfloat16")
    found = quant.matmul(x, w, kernel=kernel).astype(float)
    np.testing.assert_allclose(found, x.astype(float) @ unpacked(w), atol=0.4 * size)


def test_every_split_of_hopper_has_some_work_and_room_for_its_sums(rng):
    h100 = Device("gpu", "an H100", 90, 132, 227 << 10)
    splits = set()
    for m, n, k in (2 ** rng.uniform(2, 14, (300, 3))).astype(int).tolist():
        launch = pick.hopper(m, n, k, np.dtype("float16"), 4, 64, h100)
        splits.add(launch.splits)
        assert launch.shared_mem <= h100.shared_memory
        assert launch.splits <= mk.ceil_div(k, 256)
        assert launch.splits == 1 or launch.rows * launch.cols <= 128 * 128
    assert splits == {1, 2, 4}


@pytest.mark.parametrize(("kernel", "dtype", "bits"), VARIANTS)
def test_the_xray_finds_nothing(rng, kernel, dtype, bits):
    w = quant.quantize(rng.normal(0, 1, (1100, 17)).astype(dtype), bits)
    with mk.xray() as reports:
        quant.matmul(rng.normal(0, 1, (9, 1100)).astype(dtype), w, kernel=kernel)
    assert kernel in [report.name for report in reports]
    assert [str(each) for report in reports for each in report.findings] == []


@pytest.mark.parametrize("n", [700, 704])
def test_strips(rng, monkeypatch, n):
    monkeypatch.setattr(launch, "_STRIP_BYTES", 20_000)
    check_product(rng, "unpack", "float16", 4, 3, 33, n, 32)


@every_dtype
@every_width
def test_a_weight_moves_by_half_a_step_at_most(rng, dtype, bits):
    sizes = 10.0 ** rng.integers(-5, 3, 21)
    weight = (rng.normal(0, 1, (150, 21)) * sizes).astype(dtype)
    w = quant.quantize(weight, bits, 64)
    step = mk.asnumpy(w.ranges)[np.arange(150) // 64, :, 0].astype(float)
    assert (abs(unpacked(w) - weight.astype(float)) <= 0.5001 * step).all()
    span = np.ptp(weight[:64].astype(float), axis=0)
    assert (step[0] <= 1.01 * span / (2**bits - 1) + 6e-8).all()
    found = w.dequantize()
    assert (found.shape, found.dtype) == (weight.shape, weight.dtype)
    np.testing.assert_allclose(found.astype(float), unpacked(w), TOLERANCE[dtype], 6e-8)
    assert w.nbytes == 21 * (160 * bits // 8 + 3 * 2 * weight.itemsize)


@every_dtype
@pytest.mark.parametrize("importance", [None, np.arange(70)])
def test_constant_groups_are_exact_and_huge_ones_finite(dtype, importance):
    largest = float(ml_dtypes.finfo(dtype).max)
    weight = np.tile([0, -0.37, 5, largest], (70, 1)).astype(dtype)
    weight[::2, 3] = -largest
    found = quant.quantize(weight, importance=importance).dequantize()
    np.testing.assert_array_equal(found[:, :3], weight[:, :3])
    assert np.isfinite(found.astype(float)).all()


def test_importance_moves_the_error_to_the_inputs_that_are_small(rng):
    weight = rng.normal(0, 1, (128, 50)).astype(np.float32)
    sizes = np.where(np.arange(128) % 64 == 5, 30, 1)
    errors = [
        np.linalg.norm(sizes[:, None] * (w.dequantize() - weight))
        for w in (quant.quantize(weight), quant.quantize(weight, importance=sizes**2))
    ]
    assert errors[1] < 0.6 * errors[0]


@pytest.mark.parametrize(("m", "k", "n"), [(0, 4, 3), (2, 0, 3), (2, 4, 0)])
def test_empty_matrices(m, k, n):
    w = quant.quantize(np.ones((k, n), np.float32))
    assert w.dequantize().shape == (k, n)
    np.testing.assert_array_equal(
        quant.matmul(np.ones((m, k), "f4"), w), np.zeros((m, n))
    )


def test_tensors_and_views_come_back_as_they_went(rng):
    torch = pytest.importorskip("torch")
    where = "cuda" if mk.device().kind == "gpu" else "cpu"
    weight = torch.randn(5, 40, dtype=torch.bfloat16, device=where).T
    x = torch.randn(3, 81, dtype=torch.bfloat16, device=where)[:, 1::2]
    w = quant.quantize(weight, 8)
    torch.testing.assert_close(w.dequantize(), weight, atol=0.03, rtol=0)
    torch.testing.assert_close(quant.matmul(x, w), x @ weight, atol=0.2, rtol=0.02)


ONES = np.ones((4, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: quant.quantize(ONES.astype(int)), "float32"),
        (lambda: quant.quantize(ONES * np.float32([1, np.nan, 1])), r"\[0, 1\] is nan"),
        (lambda: quant.quantize(ONES * np.float32(np.inf)), "is inf"),
        (lambda: quant.quantize(ONES, 3), "bits must be 4 or 8"),
        (lambda: quant.quantize(ONES, 4.0), "bits must"),
        (lambda: quant.quantize(ONES, 4, 0), "group_size"),
        (lambda: quant.quantize(ONES[0]), "two dimensions"),
        (lambda: quant.quantize(ONES, importance=[1, 2]), "each of the 4 inputs"),
        (lambda: quant.quantize(ONES, importance=[1, 2, 3, -4]), "none negative"),
        (lambda: quant.matmul(ONES.T, ONES), "what quantize returns"),
        (lambda: quant.matmul(ONES, quant.quantize(ONES)), "as many columns"),
        (lambda: quant.matmul(ONES.T.astype("f2"), quant.quantize(ONES)), "x must be"),
        (lambda: quant.matmul(ONES.T, quant.quantize(ONES), bias=ONES), "bias must"),
        (lambda: quant.matmul(ONES.T, quant.quantize(ONES), kernel="x"), "one of"),
        (lambda: quant.matmul(ONES.T, quant.quantize(ONES, 4, 2), kernel="gemv"), "32"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


@pytest.mark.parametrize("kind", ["gpt2", "qwen2"])
def test_a_quantised_model(make_folder, make_llama, kind):
    folder = make_folder() if kind == "gpt2" else make_llama(model_type=kind)
    full, *small = (
        LanguageModel.load(folder, "float32", bits) for bits in (None, 8, 4)
    )
    ids = [5, 200, 31, 7]
    errors = [abs(model.logits(ids) - full.logits(ids)).mean() for model in small]
    assert 0 < 10 * errors[0] < errors[1] < 0.5
    *layers, head = small[1].network.matrices
    assert {each.bits for each in layers} == {4}
    assert head.dtype == np.float32
    assert "4-bit" in repr(small[1])

    greedy = SamplingParams(temperature=0)
    expected = small[1].generate("Hi", greedy, 5)
    with small[1].using(linear=OPERATIONS["linear"].plain):
        assert small[1].generate("Hi", greedy, 5) == expected
    with pytest.raises(ValueError, match="bits must be 4 or 8"):
        LanguageModel.load(folder, bits=16)


@pytest.mark.parametrize(
    ("m", "n", "arch", "kernel"),
    [
        (8, 14_336, 90, "tensor_core"),
        (9, 14_336, 90, "hopper"),
        (1, 16_384, 90, "hopper"),
        (512, 1024, 90, "hopper"),
        (512, 1023, 90, "unpack"),
        (20_000, 1024, 90, "unpack"),
        (64, 14_336, 75, "tensor_core"),
        (512, 14_336, 120, "unpack"),
    ],
)
def test_auto_takes_hopper_only_where_it_runs_and_gains(m, n, arch, kernel):
    w = quant.quantize(np.ones((512, n), np.float16))
    assert (
        pick.best_kernel(m, w, Device("gpu", "a GPU", arch, 132, 64 * 1024)) == kernel
    )
