"""The figures in the README and the manual are those of the recording."""

import re
import shutil
from dataclasses import replace

import pytest

from minikernels import bench
from minikernels.bench import _results
from minikernels.runtime import Timing
from tools import doc_tables

PAGES = {page.name: page.read_text("utf-8") for page in doc_tables.pages()}


@pytest.fixture
def scratch_recording(tmp_path, monkeypatch):
    shutil.copy(_results.FILE, tmp_path / "recorded.json")
    monkeypatch.setattr(_results, "FILE", tmp_path / "recorded.json")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_agrees_with_the_recording(name):
    advice = "run python -m tools.doc_tables"
    assert PAGES[name] == doc_tables.rewritten(PAGES[name]), advice


@pytest.mark.parametrize("name", PAGES)
def test_no_speed_of_a_gpu_is_written_by_hand(name):
    by_hand = doc_tables.BLOCK.sub("", PAGES[name])
    by_hand = re.sub(r"Estimate for .*", "", by_hand)  # An example's checked output.
    assert re.findall(r".*\d\s(?:µs|[GT]FLOP/s|[GT]B/s).*", by_hand) == []


def test_each_block_stands_once():
    found = doc_tables.BLOCK.findall("\n".join(PAGES.values()))
    assert sorted(found) == sorted(doc_tables.BLOCKS)


def test_every_suite_has_a_block():
    assert set(bench.SUITES) <= set(doc_tables.BLOCKS)


def test_a_new_recording_changes_its_pages_and_no_others(scratch_recording):
    result = bench.recorded("engine")
    rows = [replace(row, ours=Timing(1, 2)) for row in result.rows]
    bench.record(replace(result, rows=tuple(rows)))
    changed = [
        name for name in PAGES if doc_tables.rewritten(PAGES[name]) != PAGES[name]
    ]
    assert changed == ["README.md", "engine.md"]


def test_the_launch_table_says_how_many_times_as_long_we_take(scratch_recording):
    peers = {"RawKernel": Timing(0.004, 0.004)}
    row = bench.Row("launch", Timing(0.01, 0.01), peers, None, None, {"on_host": True})
    bench.record(replace(bench.recorded("gemm"), suite="launch", rows=(row,)))
    assert "| launch | 10.0 | RawKernel | 4.0 | 2.5 |" in doc_tables.launch()[-1]
