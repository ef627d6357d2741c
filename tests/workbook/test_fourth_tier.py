"""The fourth tier, which is to be nearly as fast as a tuned solution."""

import json
import threading
from dataclasses import replace
from functools import partial

import pytest

from minikernels.lm.progress import progress, watched
from minikernels.workbook import exercises, projects
from minikernels.workbook.book import NOTEBOOKS
from minikernels.workbook.cells import verdicts
from minikernels.workbook.exercises import Section, edited
from minikernels.workbook.judging import progress as judging_progress
from minikernels.workbook.judging.speed import estimated

ADD = exercises.PROJECTS["my_add"]
TUNED = [name for name, each in exercises.PROJECTS.items() if each.tuned_solution]
SMALL_BLOCKS = ADD.solution.replace("256", "32")
# A project with four tiers that is quick to judge.
TUNED_ADD = replace(
    ADD,
    solution=SMALL_BLOCKS,
    tuned_solution=ADD.solution,
    tuning_hints=["Use larger blocks."],
    timed_sizes=(ADD.budget_sizes,),
    tuned_sizes=ADD.timed_sizes[-1:],
    sections={"too little parallelism": Section("00_first_kernel", "Blocks")},
)


def test_a_miss_names_the_limit_and_the_section_that_lifts_it():
    verdict = TUNED_ADD.check(SMALL_BLOCKS)
    assert (verdict.passed, verdict.tier) == (True, 3)
    missed = verdict.message.partition("For tier 4: take at most 1.25 times")[2]
    assert "limited by too little parallelism" in missed
    assert 'see "Blocks", in chapter 00' in missed
    html = verdicts.bundle(TUNED_ADD, verdict)["text/html"]
    assert "tier 3 of 4" in html and "Use larger blocks." in html
    assert TUNED_ADD.solution_for(verdict) == ADD.solution
    assert TUNED_ADD.solution_for(replace(verdict, tier=2)) == SMALL_BLOCKS


def test_tier_4_is_kept_and_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(exercises.ALL, "my_add", TUNED_ADD)
    assert projects.check_and_keep(TUNED_ADD, ADD.solution).tier == 4
    assert "keeps your answer of tier 4" in projects.keep(TUNED_ADD, SMALL_BLOCKS, 3)
    assert "✓ tier 4 of 4" in str(projects.progress())


def test_a_failure_at_the_fourth_tiers_sizes_leaves_the_third():
    shape = tuple(TUNED_ADD.tuned_sizes[0].values())
    answer = edited(
        ADD.solution, "    return", f"    assert x.shape != {shape}\n    return"
    )
    verdict = TUNED_ADD.check(answer)
    assert verdict.tier == 3 and "AssertionError" in verdict.message


def test_a_tuned_solution_needs_sizes():
    with pytest.raises(ValueError, match="no tuned_sizes"):
        replace(TUNED_ADD, tuned_sizes=())


def test_a_verdict_shows_its_progress(monkeypatch):
    at_once = partial(progress, delay=0, mininterval=0)
    monkeypatch.setattr(judging_progress, "progress", at_once)
    shown = []
    with watched(shown.append, threading.Event()):
        TUNED_ADD.check(ADD.solution)
    assert any("0 of 4 tiers" in text and "input 2 of" in text for text in shown)
    assert any("3 of 4 tiers" in text and "estimating" in text for text in shown)


def test_every_limit_has_a_section_that_exists():
    [(_, estimate)] = estimated(ADD.function(ADD.solution), ADD.inputs.at({}))
    for name in TUNED:
        sections = exercises.PROJECTS[name].sections
        assert sections.keys() == estimate.limits.keys(), name
        for chapter, heading in sections.values():
            cells = json.loads((NOTEBOOKS / f"{chapter}.ipynb").read_bytes())["cells"]
            lines = [line.strip() for cell in cells for line in cell["source"]]
            assert f"## {heading}" in lines or f"### {heading}" in lines, name


@pytest.mark.slow
@pytest.mark.filterwarnings("error::minikernels.runtime.NvccWarning")
@pytest.mark.parametrize("name", TUNED)
def test_the_tuned_solution_has_tier_4_and_the_plain_one_misses(name):
    project = exercises.PROJECTS[name]
    verdict = project.check(project.tuned_solution)
    assert verdict.tier == 4, verdict.message
    assert project.tuning_hints
    is_fast, lines = project.tuned_goal.judge(project.function(project.solution))
    assert not is_fast and any("To lift" in line for line in lines)
