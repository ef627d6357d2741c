"""Wrong overrides that give right numbers on an easy call, and what `compare` says."""

from dataclasses import replace

import numpy as np
import pytest

import minikernels as mk
from anycuda.cpu import backend, process
from anycuda.xray import run
from minikernels.lm import OPERATIONS, LanguageModel, OverrideError
from minikernels.lm.comparison.calls import CheckedOperations
from minikernels.sampling import SamplingParams

GREEDY = SamplingParams(temperature=0)


def reference(name, *args):
    on_host = (mk.asnumpy(x) if hasattr(x, "shape") else x for x in args)
    return OPERATIONS[name].reference(*on_host)


def add_with(body, blocks=lambda size: mk.ceil_div(size, 100)):
    """An `add` whose kernel has this body. `count` starts as 0."""
    kernel = mk.Kernel(
        "__global__ void my_add(const float* a, const float* b, float* y, int* count,"
        " int n) {\n  int i = blockIdx.x * blockDim.x + threadIdx.x;\n" + body + "}",
        "my_add",
    )

    def add(residual, x):
        y, count = mk.empty(x.shape), mk.asarray([0], np.int32)
        kernel(blocks(x.size), 100, (residual, x, y, count, x.size))
        return y

    return add


RIGHT = "if (i < n) y[i] = a[i] + b[i];"
WRITES_PAST = RIGHT + " if (i == n) y[i] = 0;"
READS_PAST = RIGHT + " if (i == n && a[i] == 12345) y[0] = 0;"
RACES = "__shared__ int last; last = i; " + RIGHT + " if (last < 0) y[0] = 0;"
# Each thread takes a ticket, and counts on getting its own number.
IN_ORDER = "int t = atomicAdd(count, 1); if (i < n) y[i] = a[i] + b[min(t, n - 1)];"


@pytest.fixture(params=["as it is", "as on a GPU"])
def either_way(request, monkeypatch):
    """On a GPU the X-ray has calls of its own, after the model's steps."""
    if request.param == "as on a GPU":
        monkeypatch.setattr(
            CheckedOperations,
            "_is_on_cpu",
            property(lambda self: False, lambda self, value: None),
            raising=False,
        )


@pytest.mark.usefixtures("either_way")
def test_a_right_kernel_agrees(llama):
    found = llama.compare("Hi", add=add_with(RIGHT))
    assert repr(found) == "Agrees: every result is within 0.0001 of ours."


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("body", "kind"), [(READS_PAST, "out-of-bounds"), (RACES, "race")]
)
def test_a_kernel_with_a_finding_and_right_results(llama, body, kind):
    expected = llama.generate("Hi", GREEDY, 3)
    found = llama.compare("Hi", add=add_with(body))
    assert (found.agrees, found.operation, found.layer) == (False, "add", 0)
    assert f"X-ray of my_add finds, on line 3, {kind}" in repr(found)
    assert max(found.errors) < 1e-6
    assert llama.generate("Hi", GREEDY, 3) == expected


def test_a_stray_write_reaches_no_memory(cpu_llama):
    memory = {}

    def add(residual, x):
        with mk.use("cpu"):
            both = memory.setdefault(x.shape, mk.asarray(np.ones(x.size + 1, "f4")))
        kernel(mk.ceil_div(x.size + 1, 32), 32, (residual, x, both[:-1], x.size))
        return both[:-1].reshape(x.shape)

    kernel = mk.Kernel(
        "__global__ void k(const float* a, const float* b, float* y, int n) {"
        " int i = blockIdx.x * 32 + threadIdx.x;" + WRITES_PAST + "}",
        "k",
    )
    assert not cpu_llama.compare("Hi", add=add).agrees
    assert [both[-1] for both in memory.values()] == [1]


@pytest.mark.usefixtures("either_way")
def test_a_launch_too_large_to_xray_is_named(llama, monkeypatch):
    monkeypatch.setattr(run, "MAX_THREADS", 200)
    found = llama.compare("Hello", add=add_with(RIGHT))
    assert found.agrees
    assert repr(found).endswith("Not X-rayed: a launch of my_add that is too large.")
    # The step of one token is small enough.
    assert not llama.compare("Hello", add=add_with(READS_PAST)).agrees


@pytest.fixture
def on_one_core(monkeypatch):
    """A plain launch's blocks then run in order. Two cores can swap them by chance."""
    worker = process.WorkerProcess(backend.POOL)
    monkeypatch.setattr(process, "cores", lambda: 1)
    monkeypatch.setattr(backend, "_WORKER", worker)
    yield
    worker.close()


@pytest.mark.usefixtures("either_way", "on_one_core")
def test_a_kernel_that_counts_on_the_order_of_its_blocks(cpu_llama):
    found = cpu_llama.compare("Hi", add=add_with(IN_ORDER))
    assert "blocks run in another order" in found.reason


@pytest.mark.gpu
def test_an_override_that_needs_the_gpu_is_said_not_to_be_xrayed(llama):
    import cupy

    found = llama.compare("Hi", add=cupy.add)
    assert found.agrees
    assert "Not X-rayed: add, which does not run on the CPU device" in repr(found)


@pytest.mark.parametrize(
    ("name", "index", "argument"),
    [
        ("rms_norm", 0, "x"),
        ("rms_norm", 1, "gain"),
        ("linear", 1, "weight"),
        ("embed", 1, "table"),
        ("rope", 1, "positions"),
        ("attention", 2, "v_cache"),
        ("attention", 4, "seq_lens"),
        ("sample", 0, "logits"),
    ],
)
def test_a_changed_input_is_named_and_put_back(llama, name, index, argument):
    def scribbles(*args):
        result = reference(name, *args)
        args[index].reshape(-1)[-1] = 77
        return result

    expected = llama.logits([1, 2, 256])
    found = llama.compare("Hi", **{name: scribbles})
    assert (found.operation, max(found.drift) < 1e-5) == (name, True)
    assert f"changes its argument {argument}," in found.reason
    np.testing.assert_array_equal(llama.logits([1, 2, 256]), expected)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_the_weights_are_put_back_when_an_override_raises(llama, error):
    def linear(x, weight, bias):
        weight[...] = 0
        raise error

    expected = llama.logits([1, 2])
    with pytest.raises((OverrideError, KeyboardInterrupt)):
        llama.compare("Hi", linear=linear)
    np.testing.assert_array_equal(llama.logits([1, 2]), expected)


def test_a_result_in_its_inputs_memory(llama):
    def add(residual, x):
        residual += x
        return residual

    assert "changes its argument residual" in llama.compare("Hi", add=add).reason


def test_a_buffer_that_is_cleared_only_once(llama):
    buffers = {}

    def embed(ids, table):
        buffer = buffers.setdefault(len(ids), np.zeros((len(ids), table.shape[1])))
        buffer += reference("embed", ids, table)
        return buffer

    assert "called again" in llama.compare("Hi", embed=embed).reason


WRONG_PAGES = {
    "no table": lambda table, lengths: (0 * table + range(table.shape[1]), lengths),
    "in a row": lambda table, lengths: (table[:, :1] + range(table.shape[1]), lengths),
    "sorted": lambda table, lengths: (np.sort(table), lengths),
    "first row": lambda table, lengths: (0 * table + table[0], lengths),
    "one page": lambda table, lengths: (table, lengths.clip(1, 16)),
    "64 keys": lambda table, lengths: (table, lengths.clip(1, 64)),
    "whole pages": lambda table, lengths: (table, mk.ceil_div(lengths, 16) * 16),
    "lone token": lambda table, lengths: (table, lengths - (len(lengths) == 1)),
}


@pytest.mark.parametrize("mistake", WRONG_PAGES)
def test_attention_that_misreads_the_pages_of_a_short_prompt(llama, mistake):
    def attention(q, k, v, table, lengths):
        table, lengths = WRONG_PAGES[mistake](mk.asnumpy(table), mk.asnumpy(lengths))
        return reference("attention", q, k, v, table % len(k), lengths)

    assert llama.compare([5], attention=attention).operation == "attention"


def test_attention_that_gives_unused_slots_a_weight_of_zero(llama):
    def attention(q, k, v, table, lengths):
        unused = mk.asnumpy(v)[mk.asnumpy(table)].sum()
        return reference("attention", q, k, v, table, lengths) + 0 * unused

    assert "cache holds NaN" in llama.compare("Hi", attention=attention).reason


def test_rope_that_takes_a_row_for_its_position(llama):
    def rope(x, positions, frequencies):
        return reference("rope", x, np.arange(len(x)), frequencies)

    assert llama.compare([5], rope=rope).operation == "rope"


def test_one_wrong_element_in_a_long_row_of_bfloat16(make_llama):
    def swiglu(gate_up):
        y = reference("swiglu", gate_up)
        y[:, -1] += 0.1 * abs(y).max(axis=1)
        return y

    with mk.use("cpu"):
        model = LanguageModel.load(make_llama(intermediate_size=4096), "bfloat16")
    assert model.compare("Hi", swiglu=OPERATIONS["swiglu"].plain).agrees
    assert not model.compare("Hi", swiglu=swiglu).agrees


@pytest.mark.parametrize(
    "ignored",
    [
        {"temperature": 0},
        {"seed": 0},
        {"top_k": 0},
        {"top_p": 1},
        {"min_p": 0},
        {"repetition_penalty": 1},
        {"presence_penalty": 0},
        {"frequency_penalty": 0},
        {"penalize_prompt": True},
        {"min_length": 0},
    ],
    ids=str,
)
def test_a_sample_that_ignores_a_setting(llama, ignored):
    def sample(logits, params, history, steps):
        params = [replace(each, **ignored) for each in params]
        return reference("sample", logits, params, history, steps)

    found = llama.compare("Hi", sample=sample)
    assert found.operation == "sample"
    assert f"{next(iter(ignored))}=" in found.reason or "temperature" in ignored


@pytest.mark.parametrize("index", range(4))
def test_a_sample_that_is_right_for_one_row(llama, index):
    def sample(*args):
        args = list(args)
        first = args[index][:1]
        rows = len(args[index])
        args[index] = first * rows if index == 1 else first.repeat(rows, axis=0)
        return reference("sample", *args)

    assert "of 24" in llama.compare("Hi", sample=sample).reason


def test_overrides_that_are_never_called_do_not_agree(llama):
    for found in llama.compare("Hi"), llama.compare("Hi", gelu=abs):
        assert not found.agrees
        assert repr(found).startswith("Nothing was compared")
    assert "has no gelu" in found.picture().svg()


@pytest.mark.parametrize("context", [1, 2, 20])
def test_a_prompt_that_fills_a_short_context(make_folder, context):
    model = LanguageModel.load(make_folder(n_positions=context), "float32")
    attention = OPERATIONS["attention"].plain
    assert model.compare([5] * context, attention=attention).agrees


def test_a_quantised_model(make_folder):
    model = LanguageModel.load(make_folder(), "float32", bits=8)
    assert model.compare("Hi", linear=OPERATIONS["linear"].plain).agrees
