"""Whole kernels, from the files in kernels/: faulty ones, correct ones, and ones that were profiled on a card."""

import json

import pytest

from .cases import KERNELS, read

FAULTY, CORRECT, PROFILED = read("faulty.cu"), read("correct.cu"), read("profiled.cu")
KINDS = {"race", "out-of-bounds", "misaligned", "uninitialized", "barrier", "endless", "division-by-zero"}


def recorded(file):
    return json.loads((KERNELS / file).read_bytes())["kernels"]


def test_the_corpus_has_every_kind_of_fault():
    assert len(FAULTY) >= 30
    assert all(case.faults for case in FAULTY.values())
    assert {kind for case in FAULTY.values() for kind, _ in case.faults} == KINDS


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_at_its_line_and_nowhere_else(name):
    findings = FAULTY[name].xray().findings
    assert {(finding.kind, finding.line) for finding in findings} == FAULTY[name].faults
    assert all(finding.message.startswith("Thread ") for finding in findings)


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_idiom_raises_nothing(name):
    report = CORRECT[name].xray()
    assert report.findings + report.warnings == []
    assert any(report.counters.values())
