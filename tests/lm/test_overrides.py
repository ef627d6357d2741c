import threading

import numpy as np
import pytest

import minikernels as mk
from minikernels.lm import OPERATIONS, OverrideError, Scheduler
from minikernels.sampling import SamplingParams

GREEDY = SamplingParams(temperature=0)
SEEDED = SamplingParams(seed=3, frequency_penalty=1)


def on_the_host(function):
    """The references are NumPy, and a GPU's arrays are not."""

    def moved(*args):
        return function(*(mk.asnumpy(x) if hasattr(x, "shape") else x for x in args))

    return moved


RMS_NORM = on_the_host(OPERATIONS["rms_norm"].reference)


@pytest.mark.parametrize("kind", ["reference", "plain", "tuned"])
@pytest.mark.parametrize("which", ["model", "llama"])
def test_a_model_of_overrides_writes_the_same(request, which, kind):
    model = request.getfixturevalue(which)
    overrides = {name: getattr(each, kind) for name, each in OPERATIONS.items()}
    if kind == "reference":
        overrides = {name: on_the_host(each) for name, each in overrides.items()}
    expected = model.generate(["Hello there", "a"], SEEDED, 4)
    with model.using(**overrides):
        assert model.generate(["Hello there", "a"], SEEDED, 4) == expected
    comparison = model.compare("Hello", **overrides)
    assert comparison.agrees
    assert max(comparison.drift) < 1e-5


def test_an_override_is_used_inside_the_with_and_nowhere_else(llama):
    expected = llama.generate("Hi", GREEDY, 5)
    elsewhere = []
    with llama.using(sample=lambda logits, *_: np.array([64])):
        with llama.using(rms_norm=RMS_NORM):
            assert llama.generate("Hi", GREEDY, 5) == "aaaaa"
        assert llama.generate("Hi", GREEDY, 5) == "aaaaa"
        thread = threading.Thread(
            target=lambda: elsewhere.append(llama.generate("Hi", GREEDY, 5))
        )
        thread.start()
        thread.join()
    assert elsewhere == [expected] == [llama.generate("Hi", GREEDY, 5)]


def test_an_override_may_use_one_buffer_for_every_result(llama):
    buffers = {}

    def add(residual, x):
        buffer = buffers.setdefault(x.shape, mk.empty(x.shape))
        buffer[...] = 0
        buffer += residual + x
        return buffer

    assert llama.compare("Hello", add=add).agrees


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ({"rope": lambda *_: 1 / 0}, "rope, in layer 0, raised ZeroDivisionError"),
        ({"rope": lambda x: x}, "rope, in layer 0, raised TypeError"),
        ({"swiglu": lambda x: x}, r"swiglu.*shape \(2, 160\).*must return \(2, 80\)"),
        ({"embed": lambda *_: None}, "embed returned None"),
        ({"add": lambda x, _: x > 0}, "add.*an array of bool"),
        ({"sample": lambda *_: np.array([257])}, "sample returned an id"),
    ],
)
def test_a_faulty_override_is_named_and_the_model_goes_on(llama, override, words):
    expected = llama.generate("Hi", GREEDY, 3)
    with pytest.raises(OverrideError, match=words), llama.using(**override):
        llama.generate("Hi", GREEDY, 3)
    assert llama.generate("Hi", GREEDY, 3) == expected


def test_a_kernel_that_crashes(cpu_llama):
    wild = mk.Kernel("__global__ void wild(float* x) { x[1L << 40] = 1; }", "wild")
    expected = cpu_llama.generate("Hi", GREEDY, 3)
    with pytest.raises(OverrideError, match=r"rms_norm.*wild"):
        cpu_llama.compare("Hi", rms_norm=lambda x, *_: wild(1, 1, (x,)))
    assert cpu_llama.generate("Hi", GREEDY, 3) == expected


def test_nan_points_to_the_override(llama):
    def nan(x, *_):
        return np.full(x.shape, np.nan)

    with pytest.raises(ValueError, match="override of rope"), llama.using(rope=nan):
        llama.generate("Hi", GREEDY, 3)
    assert "NaN" in repr(llama.compare("Hi", rope=nan))


def test_what_is_no_override(llama):
    with pytest.raises(TypeError, match=r"no operation named 'rmsnorm'.*rms_norm"):
        llama.compare("Hi", rmsnorm=RMS_NORM)
    with pytest.raises(TypeError, match="rope must be a function"), llama.using(rope=3):
        pass
    assert "has no gelu" in repr(llama.compare("Hi", gelu=abs, rms_norm=RMS_NORM))


def test_compare_finds_the_first_operation_and_layer_that_differ(llama):
    calls = []

    def wrong_in_layer_1(gate_up):
        calls.append(None)
        right = on_the_host(OPERATIONS["swiglu"].reference)(gate_up)
        return right * (1.01 if len(calls) == 2 else 1)

    found = llama.compare("Hello", rms_norm=RMS_NORM, swiglu=wrong_in_layer_1)
    assert (found.agrees, found.operation, found.layer) == (False, "swiglu", 1)
    assert found.errors[0] < 1e-5
    assert found.errors[1] == pytest.approx(0.01, rel=0.01)
    assert found.drift[0] < 1e-5 < 1e-3 < found.drift[1]
    assert "swiglu in layer 1" in found.picture().svg()
    assert llama.compare([5], sample=lambda *_: np.array([0])).operation == "sample"


def test_a_stream_and_a_draft_model_keep_to_an_override(llama):
    scheduler = Scheduler(llama, speculate=2, draft_model=llama)
    request = scheduler.add("Hi", GREEDY, 4)
    with llama.using(sample=lambda logits, *_: np.full(len(logits), 7)):
        stream = llama.stream("Hi", GREEDY, 4)
        scheduler.run()
    assert [token.id for token in stream] == request.token_ids == [7] * 4
