"""Whole kernels from kernels/: faulty ones, correct ones, and ones run on a GPU."""

import pytest

from tools import xray_tables
from tools.xray_cases import fingerprint, read, recording, source_of

FAULTY = read("faulty.cu")
CORRECT = read("correct.cu")
PROFILED = read("profiled.cu")
KINDS = {
    "race",
    "out-of-bounds",
    "misaligned",
    "uninitialized",
    "barrier",
    "endless",
    "division-by-zero",
}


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


def test_the_sanitizer_was_run_on_every_kernel_that_ends():
    ending = [name for name, case in FAULTY.items() if not case.hangs]
    assert list(recording("faulty.cu")["kernels"]) == ending


# Where a GPU does not do what the source says, the source's own counts. docs/xray.md
# gives the reasons.
AS_WRITTEN = {
    "grid_stride": {"global_load_requests": 2 * 63, "global_load_sectors": 2 * 501},
    "named_three_times": {"global_load_requests": 3 * 4, "global_load_sectors": 3 * 16},
    "four_neighbours": {"shared_load_requests": 4 * 2, "shared_load_wavefronts": 4 * 8},
    "tree_reduction": {
        "shared_load_requests": 2 * (2 * 12 + 1),
        "shared_store_requests": 2 * (8 + 12),
    },
}


@pytest.mark.parametrize("name", PROFILED)
def test_counters_equal_those_of_a_gpu(name):
    report = PROFILED[name].xray()
    ours = report.counters
    theirs = recording("profiled.cu")["kernels"][name]
    assert report.findings == []
    assert len(theirs) == 8
    differing = {key: ours[key] for key in theirs if ours[key] != theirs[key]}
    assert differing == AS_WRITTEN.get(name, {})


@pytest.mark.parametrize(
    ("file", "tool"),
    [("faulty.cu", "record_sanitizer"), ("profiled.cu", "record_nsight")],
)
def test_a_recording_was_made_from_this_source(file, tool):
    source = {"file": file, "sha256": fingerprint(source_of(file))}
    advice = f"{file} has changed: run python -m tools.{tool} on a GPU"
    assert recording(file)["source"] == source, advice


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("a * x[i] + y[i]", "a * x[i] - y[i]", True),
        ("x, y, z, mass, charge", "x, y, z, mass", True),
        ("<<<4, 256>>>", "<<<8, 128>>>", True),
        ("2.0, 1000)", "2.0, 999)", True),
        ("a * x[i] + y[i]", "a*x[i] +\n y[i]  /* Ragged. */", False),
        ("A gather through random indices", "A gather", False),
    ],
)
def test_only_code_and_launches_make_a_recording_stale(old, new, is_stale):
    text = source_of("profiled.cu")
    assert old in text
    assert (fingerprint(text.replace(old, new)) != fingerprint(text)) == is_stale


def test_the_manual_agrees_with_the_recordings():
    page = xray_tables.PAGE.read_text("utf-8")
    for name in xray_tables.BLOCKS:
        assert f"<!-- compared: {name} -->" in page
    assert page == xray_tables.rewritten(page), "run python -m tools.xray_tables"
