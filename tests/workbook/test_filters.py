"""`my_sample` in the model, with the settings that its specification leaves out."""

import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest

import minikernels as mk
from minikernels.lm import LanguageModel, reference
from minikernels.sampling import SamplingParams
from minikernels.workbook import exercises, projects

SAMPLE = exercises.PROJECTS["my_sample"]
SETTINGS = [
    {},
    {"top_k": 1},
    {"top_k": 5},
    {"top_p": 0.5},
    {"min_p": 0.3},
    {"repetition_penalty": 3.0},
    {"presence_penalty": 2.0},
    {"frequency_penalty": 1.0, "penalize_prompt": False},
    {"min_length": 99, "end_ids": tuple(range(12))},
    {"top_k": 9, "top_p": 0.8, "presence_penalty": 1.0},
]


@pytest.mark.parametrize("temperature", [0, 0.3, 1, 2.5])
def test_each_row_gets_the_references_token(rng, temperature):
    params = [
        SamplingParams(temperature=temperature, seed=seed, **settings)
        for seed, settings in enumerate(SETTINGS * 4)
    ]
    logits = rng.standard_normal((len(params), 37), np.float32)
    history = rng.integers(0, 37, (len(params), 20), np.int32)
    steps = rng.integers(1, 20, len(params), np.int32)
    sample = projects.stand_ins()["sample"]
    given = mk.asarray(logits.copy())
    tokens = sample(given, params, mk.asarray(history), mk.asarray(steps))
    expected = reference.sample(logits, params, history, steps)
    np.testing.assert_array_equal(mk.asnumpy(tokens), expected)
    np.testing.assert_array_equal(mk.asnumpy(given), logits)


def test_the_readers_function_draws_from_what_its_specification_allows(rng):
    def sample(logits, params, history, steps):
        found = mk.asnumpy(logits)
        assert np.isfinite(found).all()
        np.testing.assert_array_equal(found[0], given[0])
        assert params == [plain, SamplingParams(seed=1)]
        return "theirs"

    given = rng.standard_normal((2, 9), np.float32)
    plain = SamplingParams(temperature=0.5, seed=1, min_length=1, end_ids=[2])
    params = [plain, replace(plain, top_k=2)]
    history, steps = mk.asarray([[0], [0]], np.int32), mk.asarray([1, 1], np.int32)
    whole = projects.with_filters(sample)
    assert whole(mk.asarray(given), params, history, steps) == "theirs"


def test_a_function_with_filters_of_its_own_is_left_alone():
    function = SAMPLE.function(f"{SAMPLE.solution}\nmy_sample.has_filters = True")
    assert projects.with_filters(function) is function


def test_top_k_holds_in_the_model_however_the_project_is_loaded(
    make_llama, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    monkeypatch.chdir(tmp_path)
    projects.keep(SAMPLE, SAMPLE.solution, 3)
    file = tmp_path / "projects/my_sample.py"
    assert SAMPLE.check(file.read_text()).tier == 3
    model = LanguageModel.load(make_llama(), "float32")
    greedy = model.generate("Hello", SamplingParams(temperature=0), 6)
    for sample in (
        projects.stand_ins()["sample"],
        projects.overrides()["sample"],
        runpy.run_path(file)["my_sample"],
    ):
        with model.using(sample=sample):
            assert model.generate("Hello", SamplingParams(top_k=1, seed=1), 6) == greedy
