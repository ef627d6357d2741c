import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import minikernels as mk
from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

# For each exercise, plausible wrong answers, each with words that its verdict must
# hold.
MISTAKES = {}
for file in sorted(Path(__file__).with_name("mistakes").glob("*.py")):
    MISTAKES |= runpy.run_path(file)["MISTAKES"]


@pytest.mark.filterwarnings("error::minikernels.runtime.NvccWarning")
@pytest.mark.parametrize("name", exercises.ALL)
def test_the_solution_passes_and_the_starter_does_not(name):
    exercise = exercises.ALL[name]
    if isinstance(exercise, exercises.Project):  # Tier 4 is among the long checks.
        exercise = replace(exercise, tuned_solution=None)
    verdict = exercise.check(exercise.solution)
    assert verdict.passed and verdict.tier in (None, 3), verdict.message
    # As a cell gives it, so the chapter's build is reused.
    assert not exercise.check("\n" + exercise.starter).passed
    assert exercise.hints


@pytest.mark.slow
@pytest.mark.filterwarnings("error::minikernels.runtime.NvccWarning")
@pytest.mark.parametrize("name", exercises.ALL)
def test_a_known_mistake_fails_and_is_named(name):
    exercise = exercises.ALL[name]
    mistakes = {**exercise.mistakes, **MISTAKES.get(name, {})}
    assert len(mistakes) >= 2
    for source, words in mistakes.items():
        verdict = exercise.check(source)
        assert not verdict.passed, source
        assert words in verdict.message


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (
            "relu",
            "y[i] = fmaxf(x[i], 0.0f);",
            "if (x[i] > 0) y[i] = x[i]; else y[i] = 0;",
        ),
        (
            "linear_relu",
            "y[row * outputs + col] = fmaxf(sum + bias[col], 0.0f);",
            (
                "float& out = y[row * outputs + col]; if (sum > -bias[col]) out = sum +"
                " bias[col]; else out = 0;"
            ),
        ),
        (
            "gemm_epilogue",
            "c[row * n + col] = (sum < 0 ? 0 : sum) + skip[row * n + col];",
            (
                "int i = row * n + col; if (sum > 0) c[i] = sum + skip[i]; else if (sum"
                " <= 0) c[i] = skip[i];else c[i] = NAN;"
            ),
        ),
    ],
)
def test_a_store_may_stand_in_each_arm_of_an_if(name, old, new):
    exercise = exercises.ALL[name]
    verdict = exercise.check(edited(exercise.solution, old, new))
    assert verdict.passed, verdict.message


@pytest.mark.parametrize("name", ["Relu", "two words", ""])
def test_a_name_that_the_magic_could_never_find_is_refused(name):
    with pytest.raises(ValueError, match="one word in lower case"):
        exercises.add(replace(exercises.ALL["relu"], name=name))


def test_may_branch_needs_no_budget_of_stores():
    relu = exercises.ALL["relu"]
    trial = replace(relu.inputs.at({"n": 100}), budget={})
    unbudgeted = replace(relu, inputs=None, trials=lambda rng: [trial])
    assert unbudgeted.check(relu.solution).passed


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        (
            "gemm_transposed",
            [
                "    a_tile[y][x] =",
                "a_tile[y][x] = w_tile[x][y] = 0;\na_tile[y][x] =",
            ],
        ),
        (
            "gemm_transposed",
            ["a_tile[y][step] *", "(a_tile[y][step] + a_tile[y][step]) / 2 *"],
        ),
        (
            "gemm_transposed",
            [
                "? w[w_row * k + start + x]",
                "&& w[w_row * k + start + x] ? w[w_row * k + start + x]",
            ],
        ),
        (
            "transpose",
            ["  int row =", "tile[threadIdx.y][threadIdx.x] = 0;\nint row ="],
        ),
        (
            "gemm_wide",
            ["  a_tile[col][row] =", "a_tile[col][row] = 0;\na_tile[col][row] ="],
        ),
        (
            "fuse_stages",
            [
                "best = fmaxf(best, logit);",
                "if (logits[i] == logits[i] || seen[i]) best = fmaxf(best, logit);",
            ],
        ),
        (
            "fuse_stages",
            ["  float best", "if (threadIdx.x == 0) *largest = 0;\nfloat best"],
        ),
        (
            "last_block",
            [
                "float* partial",
                "volatile float* partial",
                "return;\n  __threadfence();",
                "return;",
            ],
        ),
        (
            "gemm_buffers",
            [
                "    __syncthreads();\n",
                "",
                "    for (int step",
                "__syncthreads();\nfor (int step",
            ],
        ),
        ("last_block", ["*largest = best;", "*largest = best;\n*arrived = 0;"]),
        ("gemm_fragment", ["mma_sync(sum", "wmma::mma_sync(sum"]),
        ("gemm_banks", ["mma_sync(sum", "wmma::mma_sync(sum"]),
    ],
)
def test_what_the_task_does_not_forbid_passes(name, changes):
    exercise = exercises.ALL[name]
    verdict = exercise.check(edited(exercise.solution, *changes))
    assert verdict.passed, verdict.message


def test_wmma_with_no_namespace_is_told_which_it_needs():
    exercise = exercises.ALL["gemm_fragment"]
    answer = edited(
        exercise.solution,
        "using namespace nvcuda;",
        "",
        "mma_sync(sum",
        "wmma::mma_sync(sum",
    )
    assert "using namespace nvcuda;" in exercise.check(answer).message


def test_look_back_s_solution_survives_large_scores():
    fours, y = np.full((3, 32), 4, np.float32), np.zeros((3, 32), np.float32)
    mk.Kernel(exercises.ALL["look_back"].solution, "look_back")(
        3, 32, (fours, fours, fours, y, 3)
    )
    np.testing.assert_allclose(y, 4, rtol=1e-6)


def test_an_array_of_no_elements_gets_a_verdict():
    exercise = exercises.ALL["gemm_edges"]
    assert not exercise.check(
        edited(exercise.solution, "a_tile[16][16]", "a_tile[16][0]")
    ).passed


@pytest.mark.parametrize(
    ("name", "changes", "advice"),
    [
        (
            "long_history",
            ["threadIdx.x;", "0;", "+= blockDim.x", "++"],
            "far more work",
        ),
        (
            "long_history",
            [
                "atomicExch(&claimed[token], 1)",
                "atomicCAS(&claimed[token], 0, position)",
            ],
            "lets more",
        ),
        (
            "mark_seen",
            ["atomicOr", "if (!seen[token / 32]) atomicOr"],
            "plain access races with an atomic",
        ),
        ("last_block", ["< gridDim.x - 1", "!= 0"], "said that every write is done"),
        ("gemm_banks", ["= 72", "= 65"], "multiple of 8"),
        ("gemm_banks", ["= 24", "= 16"], "line 23 has a bank conflict"),
        (
            "two_layers",
            ["  hidden[col]", "if (col >= outputs) return;\nhidden[col]"],
            "has returned on line",
        ),
    ],
)
def test_the_advice_fits_the_mistake(name, changes, advice):
    exercise = exercises.ALL[name]
    assert re.search(
        advice, exercise.check(edited(exercise.solution, *changes)).message
    )


def test_advice_goes_on_from_the_words_before_it():
    """A verdict puts it after "The results are right, but"."""
    for exercise in exercises.ALL.values():
        if isinstance(exercise, exercises.KernelExercise):
            trials = list(exercise.trials(np.random.default_rng(0)))
            trials += [exercise.inputs.at(sizes) for sizes in exercise.budget_sizes]
            for trial in trials:
                assert not trial.advice[:1].isupper(), exercise.name
