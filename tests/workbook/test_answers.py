"""Whole answers that were written without a look at the judge.

Each wrong one is right on everyday inputs, and each right one is unlike the book's.
"""

import runpy
from pathlib import Path

import pytest

from minikernels.workbook import exercises

pytestmark = pytest.mark.slow


def answers(pattern, variable):
    found = {}
    for file in sorted(Path(__file__).with_name("answers").glob(pattern)):
        found |= runpy.run_path(file)[variable]
    return [pytest.param(*answer, id=words) for words, answer in found.items()]


@pytest.mark.parametrize(("name", "source"), answers("wrong_*.py", "SUBTLE"))
def test_a_subtly_wrong_answer_fails(name, source):
    verdict = exercises.ALL[name].check(source)
    assert not verdict.passed and "does not compile" not in verdict.message


@pytest.mark.parametrize(("name", "source"), answers("right_*.py", "RIGHT"))
def test_an_unusual_right_answer_passes(name, source):
    verdict = exercises.ALL[name].check(source)
    assert verdict.passed, verdict.message
