import pytest

from minikernels.workbook import exercises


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
