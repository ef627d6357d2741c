"""The estimate against a GPU, on answers to the projects. The times are recorded."""

import pytest

from minikernels.workbook import exercises
from tools import rank_answers
from tools.rank_answers import NAMES, answers_to, checksum, recorded


def test_every_project_of_four_tiers_has_ten_answers():
    projects = exercises.PROJECTS
    assert [name for name in projects if projects[name].top_tier == 4] == NAMES
    for name in NAMES:
        answers = answers_to(name)
        assert len(set(map(checksum, answers.values()))) >= 10, name
        assert answers["plain"] == projects[name].solution
        assert answers["tuned"] == projects[name].tuned_solution


@pytest.mark.parametrize("name", NAMES)
def test_the_tuned_solution_was_faster_than_the_plain_one(name):
    times = recorded(name)["microseconds"]
    for tuned, plain in zip(times["tuned"], times["plain"], strict=True):
        assert tuned < plain


def test_times_go_stale_with_an_answers_code_and_not_its_comments(monkeypatch):
    def with_plain(source):
        answers = answers_to("my_gemm") | {"plain": source}
        monkeypatch.setattr(rank_answers, "answers_to", lambda name: answers)

    plain = exercises.PROJECTS["my_gemm"].solution
    with_plain(plain.replace("so that lanes lie", "and lanes lie"))
    recorded("my_gemm")
    with_plain(plain.replace("EACH = 4", "EACH = 2"))
    with pytest.raises(ValueError, match="'plain' has not been timed"):
        recorded("my_gemm")


@pytest.mark.slow
def test_the_estimate_ranks_nine_pairs_of_ten_as_the_gpu_did():
    """All the projects take minutes, so this has one that the estimate finds hard."""
    pairs = rank_answers.pairs_of("my_linear")
    assert sum(pairs.values()) >= 0.9 * len(pairs) > 0
    [table] = rank_answers.ranking(["my_linear"])
    advice = "run python -m tools.rank_answers"
    assert table.splitlines()[-1] in rank_answers.PAGE.read_text("utf-8"), advice
