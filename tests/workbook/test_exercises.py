from dataclasses import replace

import pytest

from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited


@pytest.mark.parametrize("name", exercises.ALL)
def test_only_the_solution_passes(name):
    exercise = exercises.ALL[name]
    verdict = exercise.check(exercise.solution)
    assert verdict.passed, verdict.message
    assert not exercise.check("\n" + exercise.starter).passed  # As a cell gives it, so the chapter's build is reused.
    assert exercise.hints
    assert len(exercise.mistakes) >= 2
    for source, words in exercise.mistakes.items():
        verdict = exercise.check(source)
        assert not verdict.passed, source
        assert words in verdict.message


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("relu", "y[i] = fmaxf(x[i], 0.0f);", "if (x[i] > 0) y[i] = x[i]; else y[i] = 0;"),
        (
            "linear_relu",
            "y[row * outputs + col] = fmaxf(sum + bias[col], 0.0f);",
            "float& out = y[row * outputs + col]; if (sum > -bias[col]) out = sum + bias[col]; else out = 0;",
        ),
        (
            "gemm_epilogue",
            "c[row * n + col] = (sum < 0 ? 0 : sum) + skip[row * n + col];",
            "int i = row * n + col; if (sum > 0) c[i] = sum + skip[i]; else if (sum <= 0) c[i] = skip[i];"
            "else c[i] = NAN;",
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
    unbudgeted = replace(relu, trials=lambda rng: (replace(trial, budget={}) for trial in relu.trials(rng)))
    assert unbudgeted.check(relu.solution).passed
