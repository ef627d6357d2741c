"""One sequence's GEMV starts before the kernel that feeds it has ended."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import minikernels as mk
from anycuda import devices
from minikernels.gemm import launch
from minikernels.gemm.tuned import pick
from minikernels.lm import LanguageModel, Scheduler
from minikernels.lm.checkpoints import Shape
from minikernels.lm.models.gpt2 import GPT2
from minikernels.runtime import Call
from minikernels.sampling import SamplingParams


def hopper_gpu(multiprocessors=132):
    return replace(devices.cpu(), arch=90, multiprocessors=multiprocessors)


def check_gemv(k, n, dtype, has_bias, gpu):
    rng = np.random.default_rng(k + n)
    x = rng.normal(0, 1, (1, k)).astype(dtype)
    weight = rng.normal(0, 1, (k, n)).astype(dtype)
    bias = rng.normal(0, 1, n).astype(dtype)
    plan = pick.for_one_token(k, n, dtype, gpu)
    with Call() as call:
        y = call.empty((1, n), dtype)
        added = call.copy(bias) if has_bias else None
        launch.run(call, plan, call.copy(x), call.copy(weight), y, added)
    expected = x.astype(np.float64) @ weight.astype(np.float64)
    if has_bias:
        expected += bias
    np.testing.assert_allclose(
        mk.asnumpy(y), expected, rtol=1e-3 if dtype == "float16" else 1e-5, atol=1e-4
    )


@settings(max_examples=8)
@given(
    st.integers(1, 800),
    st.integers(1, 400),
    st.sampled_from(["float32", "float16"]),
    st.booleans(),
)
@example(768, 288, "float16", True)
@example(3072, 96, "float16", True)
@example(1, 1, "float32", True)
def test_the_gemv(k, eighths, dtype, has_bias):
    check_gemv(k, 8 * eighths, dtype, has_bias, hopper_gpu())


@pytest.mark.parametrize(
    ("k", "n", "dtype"),
    [(800, 104, "float16"), (37, 52, "float32"), (300, 8, "float16")],
)
def test_the_gemv_is_clean(k, n, dtype):
    with mk.xray() as reports:
        check_gemv(k, n, dtype, True, hopper_gpu(4))
    assert [(report.name, report.findings) for report in reports] == [
        ("gemv_prefetch", [])
    ]
    assert (
        reports[0].counters["shared_store_wavefronts"]
        == reports[0].counters["shared_store_requests"]
    )


@pytest.mark.parametrize(
    ("k", "n", "arch"),
    [(768, 768, 89), (768, 770, 90), (2**16, 768, 90), (768, 2**16, 90)],
)
def test_what_it_cannot_take_is_left_to_matmul(k, n, arch):
    assert pick.for_one_token(k, n, "float16", replace(hopper_gpu(), arch=arch)) is None


def test_a_decode_step_of_one_sequence_runs_it_for_every_projection(
    make_folder, monkeypatch
):
    model = LanguageModel.load(make_folder(n_layer=1), "float32")
    expected = model.generate("a", SamplingParams(temperature=0), 1)
    for_linear = pick.for_linear
    monkeypatch.setattr(
        pick, "for_linear", lambda *args: for_linear(*args[:-1], hopper_gpu())
    )
    with mk.xray() as reports:
        assert model.generate("a", SamplingParams(temperature=0), 1) == expected
    assert [report.name for report in reports].count("gemv_prefetch") == 5


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 0.02)])
def test_overlapping_steps_give_the_logits_of_the_whole_sequence(rng, dtype, tolerance):
    def read(key, sizes):
        is_gain = len(sizes) == 1 and key.endswith("weight")
        return rng.normal(1 if is_gain else 0, 0.03, sizes).astype(np.float32)

    network = GPT2(Shape(layers=3, vocab_size=999, end_id=None), read, np.dtype(dtype))
    model = LanguageModel("random", network)
    scheduler = Scheduler(model)
    request = scheduler.add([5, 6, 7], SamplingParams(temperature=0), 600)
    scheduler.run()
    logits = model.logits(request.tokens[:-1])[2:]
    chosen = logits[np.arange(600), request.token_ids]
    np.testing.assert_allclose(chosen, logits.max(axis=1), atol=2 * tolerance)
