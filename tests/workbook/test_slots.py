"""The projects in models of 16 bits and of 4."""

import numpy as np
import pytest

import minikernels as mk
from minikernels.lm import OPERATIONS, LanguageModel, OverrideError, Scheduler
from minikernels.lm.comparison.calls import error_of
from minikernels.sampling import SamplingParams
from minikernels.workbook import decode_step, exercises, projects
from minikernels.workbook.projects.casts import with_casts

FLOAT32 = {
    "add",
    "sample",
    "linear",
    "embed",
    "attention",
    "rms_norm",
    "rope",
    "swiglu",
}
GREEDY = SamplingParams(temperature=0, min_length=99)
SHAPE = {
    "num_hidden_layers": 1,
    "hidden_size": 128,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "attention_bias": True,
}


@pytest.fixture(scope="module")
def folder(make_llama):
    return make_llama(**SHAPE)


@pytest.fixture(scope="module")
def model(folder):
    return LanguageModel.load(folder, "float16", 4)


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keep(name, ending=""):
    project = exercises.PROJECTS[name]
    projects.keep(project, project.solution + ending, 1)


@pytest.mark.parametrize(
    ("dtype", "bits", "settings", "others"),
    [
        ("float32", 4, {}, set()),
        ("float16", None, {}, {"flash_attention"}),
        ("float16", 8, {}, {"flash_attention"}),
        ("float16", 4, {}, {"flash_attention", "int4_linear"}),
        ("float16", 4, {"intermediate_size": 80}, {"flash_attention"}),
        ("float16", 4, {"head_dim": 32}, {"int4_linear"}),
    ],
)
def test_a_model_gets_the_projects_that_suit_it(
    make_llama, dtype, bits, settings, others
):
    model = LanguageModel.load(make_llama(**SHAPE | settings), dtype, bits)
    assert projects.stand_ins(model).keys() == FLOAT32 | others
    said = projects.missing({}, model)
    assert f"0 of {8 + len(others)}" in said
    assert ("my_hgemm" in said) == (dtype == "float16") != ("my_linear" in said)


@pytest.mark.usefixtures("book")
def test_my_linear_serves_until_my_hgemm_is_kept(model):
    def kernels_of_linear(functions, dtype):
        x = np.ones((2, 2), dtype)
        with mk.use("cpu"), mk.xray() as reports:
            functions["linear"](mk.asarray(x), mk.asarray(x), None)
        return [report.name.partition("<")[0] for report in reports]

    assert projects.overrides(model) == {}
    keep("my_linear")
    found = kernels_of_linear(projects.overrides(model), np.float16)
    assert found == ["cast", "cast", "linear", "cast"]
    for name in "my_hgemm", "my_int4_gemv", "my_flash_attention":
        keep(name)
    assert kernels_of_linear(projects.overrides(model), np.float16) == ["hgemm"]
    assert projects.overrides().keys() == {"linear"}
    assert kernels_of_linear(projects.overrides(), np.float32) == ["linear"]


@pytest.mark.usefixtures("book")
def test_function_gives_yours_or_else_the_books():
    assert not hasattr(projects.function("my_scheduler"), "is_mine")
    keep("my_add", "\nmy_add.is_mine = True\n")
    assert projects.function("my_add").is_mine
    with pytest.raises(ValueError, match=r"one of my_add.*not 'add'"):
        projects.function("add")
    with pytest.raises(TypeError, match="must be a LanguageModel"):
        projects.overrides("float16")


@pytest.mark.slow
def test_compare_finds_no_fault_in_the_solutions_or_their_casts(model):
    engine = projects.stand_ins(model)
    del engine["sample"]  # It has no casts.
    found = model.compare("Hello", **engine)
    assert found.agrees, found
    assert found.unused == found.unchecked == ()


@pytest.mark.slow
@pytest.mark.usefixtures("book")
@pytest.mark.parametrize("is_tuned", [False, True], ids=["plain", "tuned"])
@pytest.mark.parametrize("bits", [None, 4])
@pytest.mark.parametrize(
    "dtype", ["float16", pytest.param("bfloat16", marks=pytest.mark.bfloat16)]
)
def test_the_solutions_give_our_logits(folder, dtype, bits, is_tuned):
    model = LanguageModel.load(folder, dtype, bits)
    for project in exercises.PROJECTS.values():
        if is_tuned and project.tuned_solution:
            projects.keep(project, project.tuned_solution, 4)
    engine = projects.stand_ins(model) | projects.overrides(model)
    for ids in [5], list(range(70)):
        ours = mk.asnumpy(model.logits(ids))
        with model.using(**engine):
            error = error_of(mk.asnumpy(model.logits(ids)), ours)
        assert error < (0.005 if dtype == "float16" else 0.04)


def test_the_solutions_serve_our_text(model):
    prompts = ["abcabcab", "x"]
    scheduler = Scheduler(
        model,
        speculate=2,
        prefill_tokens=5,
        planner=projects.function("my_scheduler"),
        verifier=projects.function("my_speculation"),
    )
    requests = [scheduler.add(prompt, GREEDY, 3) for prompt in prompts]
    with model.using(**projects.stand_ins(model)):
        scheduler.run()
    assert [each.text for each in requests] == model.generate(prompts, GREEDY, 3)


def test_only_the_cache_rows_that_tokens_see_are_cast(rng):
    q = rng.normal(0, 1, (3, 2, 8)).astype(np.float16)
    caches = rng.normal(0, 1, (2, 5, 2, 4, 8)).astype(np.float16)
    table = np.array([[4, 0, 99], [4, 0, -7], [1, 3, 2]], np.int32)
    seq_lens = np.array([7, 5, 1], np.int32)
    seen = []

    def attention(*args):
        seen.extend(mk.asnumpy(each) for each in args)
        return OPERATIONS["attention"].reference(*seen).astype(np.float32)

    args = q, *caches, table, seq_lens
    cast = with_casts(attention, "attention", q.dtype, np.dtype(np.float32))
    found = mk.asnumpy(cast(*map(mk.asarray, args)))
    expected = OPERATIONS["attention"].reference(*args)
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, expected, atol=2e-3)
    is_cast = (seen[1] == caches[0]).all(axis=(1, 3))
    assert is_cast.sum(axis=1).tolist() == [3, 1, 0, 0, 4]


@pytest.mark.bfloat16
def test_a_bfloat16_number_that_float16_cannot_hold_is_an_error(folder):
    model = LanguageModel.load(folder, "bfloat16")
    linear = projects.stand_ins(model)["linear"]

    def of_large_inputs(x, weight, bias):
        return linear(mk.asarray(np.full(x.shape, 1e5, x.dtype)), weight, bias)

    with (
        pytest.raises(OverrideError, match=r"linear, in layer 0.*65,504"),
        model.using(linear=of_large_inputs),
    ):
        model.logits([5])


def test_a_result_of_the_wrong_shape_is_named_through_the_casts(model):
    swiglu = with_casts(lambda x: x, "swiglu", model.network.dtype, np.dtype("float32"))
    with pytest.raises(OverrideError, match="must return"), model.using(swiglu=swiglu):
        model.logits([5])


@pytest.mark.slow
def test_a_step_is_estimated_beside_ours(model):
    step = decode_step.calls(model, "Hello")
    yours = decode_step.estimate(step, projects.stand_ins(model))
    ours = decode_step.estimate_ours(model, step)
    assert yours.keys() == FLOAT32 | {"int4_linear", "casts"}
    assert ours.keys() == yours.keys() - {"add", "rope", "swiglu", "casts"}
    # Each is four launches, of a microsecond or a few.
    assert 4 < yours["int4_linear"] < 20
    assert 4 < ours["int4_linear"] < 20
    assert "add: 3 µs against 0 µs" in decode_step.picture(yours, ours).summary
