import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minikernels as mk
from minikernels.engine import (
    Config,
    InferenceEngine,
    Tensor,
    clear_cache,
    memory_usage,
    reference,
)
from minikernels.runtime import Call, Graph
from minikernels.workbook import digits
from minikernels.workbook.lab import health


@pytest.fixture
def engine():
    with InferenceEngine() as engine:
        engine.load_weights(digits.WEIGHTS)
        yield engine


@pytest.fixture(scope="module")
def data():
    return digits.load()


def assert_scores(found, expected):
    np.testing.assert_allclose(mk.asnumpy(found), expected, atol=1e-4)


@pytest.mark.parametrize(("tensor_cores", "tolerance"), [(False, 1e-4), (True, 0.05)])
def test_the_model_reads_digits_as_pytorch_did(data, tensor_cores, tolerance):
    with InferenceEngine(Config({"ENABLE_TENSOR_CORES": tensor_cores})) as engine:
        engine.load_weights(digits.WEIGHTS)
        for _ in range(3):  # Launched, recorded, replayed.
            scores = engine.forward(data.images)
            np.testing.assert_allclose(scores, data.scores, atol=tolerance)
    assert (scores.argmax(1) == data.labels).mean() >= 0.93


@settings(max_examples=15)
@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=6),
    st.lists(st.integers(0, 40), min_size=1, max_size=5),
)
def test_any_network_at_any_batch(widths, batches):
    rng, engine = np.random.default_rng(0), InferenceEngine()
    for index, shape in enumerate(pairwise(widths)):
        engine.add_layer(
            rng.normal(0, 0.2, shape),
            rng.normal(0, 1, shape[1]) if index % 3 != 1 else None,
        )
    inputs = [
        rng.normal(0, 1, (batch, widths[0])).astype(np.float32) for batch in batches * 3
    ]
    for x, y in zip(inputs, [engine.forward(x) for x in inputs], strict=True):
        assert y.dtype == np.float32
        assert_scores(y, reference.forward(engine.layers, x))


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [3001, 4096])
def test_large_batches(engine, data, batch):
    rows = np.arange(batch) % 500
    assert_scores(engine.forward(data.images[rows]), data.scores[rows])


def test_inputs_of_every_kind(engine, data):
    x, expected = data.images[:6], data.scores[:6]
    on_device = mk.asarray(np.repeat(x, 2, axis=0))
    for value in (
        x.tolist(),
        x.astype(np.float64),
        np.asfortranarray(x),
        on_device[::2],
    ):
        assert_scores(engine.forward(value), expected)
    assert type(engine.forward(on_device)) is type(on_device)
    assert_scores(engine.forward(Tensor.from_host(x)).to_host(), expected)
    for value, out in (
        (x, np.empty((10, 6), np.float32).T),
        (mk.asarray(x), mk.empty((6, 10))),
    ):
        assert engine.forward(value, out=out) is out
        assert_scores(out, expected)


def test_pytorch_tensors(engine, data):
    torch = pytest.importorskip("torch")
    for start in range(4):
        x = torch.tensor(
            data.images[start : start + 5],
            device="cuda" if mk.device().kind == "gpu" else "cpu",
        )
        scores = engine.forward(x)
        assert scores.device == x.device
        assert_scores(scores, data.scores[start : start + 5])


def test_buffers_are_reused_until_the_cache_is_cleared(engine, data):
    weights_alone = engine.nbytes
    engine.forward(data.images[:100])
    held = engine.nbytes
    engine.forward(data.images[:30])
    assert engine.nbytes == held == weights_alone + 100 * (784 + 256 + 128) * 4
    engine.clear_cache()
    assert engine.nbytes == weights_alone
    assert_scores(engine.forward(data.images[:30]), data.scores[:30])


def test_memory_figures():
    before = memory_usage()
    tensor = Tensor((100, 2**18))
    assert memory_usage().used >= before.used + 99 * 2**20
    del tensor
    cached = memory_usage().cached
    clear_cache()
    assert memory_usage().cached <= cached - 100 * 2**20
    assert 0 < before.free <= before.total


def test_running_out_of_memory_says_what_to_do(engine, data):
    with pytest.raises(MemoryError, match=r"(?s)batch of.*smaller batch.*clear_cache"):
        engine.forward(np.broadcast_to(data.images[0], (2**38, 784)))
    assert_scores(engine.forward(data.images[:3]), data.scores[:3])


def test_a_time_for_each_layer(engine, data):
    scores, times = engine.forward_with_timing(data.images[:4])
    assert_scores(scores, data.scores[:4])
    assert len(times) == 3


def test_threads_share_an_engine(engine, data):
    with ThreadPoolExecutor(4) as pool:
        assert_scores(
            np.concatenate(list(pool.map(engine.forward, np.split(data.images, 20)))),
            data.scores,
        )


def test_bad_calls(engine):
    x = np.ones((2, 784), np.float32)
    for call, words in (
        (lambda: engine.forward(x[0]), r"x\[None\]"),
        (lambda: engine.forward(x[:, :5]), r"\[batch, 784\]"),
        (lambda: engine.forward("digit.png"), "real numbers"),
        (lambda: engine.forward(x, out=np.empty((2, 10))), "out must be a float32"),
        (lambda: engine.forward(x, out=x), r"out must have the shape \(2, 10\)"),
        (lambda: engine.add_layer(np.ones((3, 3))), "layer 3 takes 3 inputs"),
        (lambda: engine.add_layer(np.ones((10, 3)), np.ones(4)), "bias must"),
        (lambda: InferenceEngine("engine.ini"), "Config.from_file"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            call()
    assert engine.forward(x).shape == (2, 10)
    engine.cleanup()
    with pytest.raises(RuntimeError, match="no model"):
        engine.forward(x)
    engine.init(0)
    engine.add_layer([[2.0]])
    assert engine.forward([[4.0]]).tolist() == [[8.0]]


def test_the_doctors_checks():
    found = {name: check() for name, check in health.CHECKS.items()}
    assert f"sm_{mk.device().arch}" in found["Target"]
    assert "GiB are free" in found["Memory"]
    assert ("state P" if mk.device().kind == "gpu" else "CPU") in found["Speed"]
    assert "warm up" in health.speed_in_words("P8", 0)
    assert "other programs on it: 2" in health.speed_in_words("P0", 2)


@pytest.mark.gpu
def test_a_repeated_call_replays_a_graph_on_the_new_values(engine, data, monkeypatch):
    x, out = mk.asarray(data.images[:32]), mk.empty((32, 10))
    for _ in range(2):
        engine.forward(x, out=out)
    monkeypatch.setattr(mk.Kernel, "__call__", None)
    x.set(data.images[32:64])
    assert_scores(engine.forward(x, out=out), data.scores[32:64])


@pytest.mark.gpu
def test_a_callers_graph_outlives_the_buffers(engine, data):
    x, out = mk.asarray(data.images[:32]), mk.empty((32, 10))
    engine.forward(x, out=out)
    graph = Graph(lambda: engine.forward(x, out=out))
    engine.clear_cache()
    others = [Tensor((32, 256)) for _ in range(8)]
    x.set(data.images[32:64])
    graph()
    assert_scores(out, data.scores[32:64])
    assert not any(tensor.to_host().any() for tensor in others)


def test_out_must_have_room_for_each_score(engine, data):
    repeated = np.lib.stride_tricks.as_strided(
        np.zeros(10, np.float32), (2, 10), (0, 4)
    )
    with pytest.raises(ValueError, match="the axes of out overlap"):
        engine.forward(data.images[:2], out=repeated)
    with pytest.raises(ValueError, match="out is read-only"):
        engine.forward(data.images[:2], out=np.broadcast_to(np.float32(0), (2, 10)))


def test_out_may_be_a_tensor_when_x_is_not(engine, data):
    out = Tensor((2, 10))
    assert engine.forward(mk.asarray(data.images[:2]), out=out) is out
    assert_scores(out.to_host(), data.scores[:2])


@pytest.mark.parametrize("depth", [1, 2])
def test_out_may_be_x(rng, depth):
    engine, x = InferenceEngine(), rng.normal(0, 1, (70, 8)).astype(np.float32)
    for _ in range(depth):
        engine.add_layer(rng.normal(0, 1, (8, 8)))
    on_device = mk.asarray(x)
    assert_scores(
        engine.forward(on_device, out=on_device), reference.forward(engine.layers, x)
    )


def test_adding_a_layer_copies_only_that_layer(monkeypatch):
    copied, copy, engine = [], Call.copy, InferenceEngine()
    monkeypatch.setattr(
        Call, "copy", lambda *args: copied.append(args[1].shape) or copy(*args)
    )
    for width in (1, 2, 3):
        engine.add_layer(np.ones((width, width + 1)))
    assert copied == [(1, 2), (2, 3), (3, 4)]
    assert_scores(engine.forward([[1]]), np.full((1, 4), 6))


def test_a_late_layer_is_no_more_work_to_add_than_an_early_one():
    def python_steps():
        steps, before = [], sys.gettrace()

        def count(*_):
            steps.append(None)
            return count

        sys.settrace(count)
        engine.add_layer(np.eye(2))
        sys.settrace(before)
        return len(steps)

    engine = InferenceEngine()
    steps = [python_steps() for _ in range(300)]
    assert np.median(steps[-10:]) < 1.1 * np.median(steps[2:12])


def test_too_large_a_layer_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match="268,435,456 weights"):
        InferenceEngine().add_layer(np.broadcast_to(1.0, (2**24, 2**24)))


@pytest.mark.parametrize("device_id", ["0", -1, 1.5])
def test_a_bad_device_id_leaves_the_model(engine, device_id):
    with pytest.raises(
        (TypeError, ValueError), match="device_id must be a whole number"
    ):
        engine.init(device_id)
    assert engine.input_dim == 784
