"""The chapter's pictures say what the kernels do."""

import pytest

from minikernels.workbook import attention_ladder, widgets
from minikernels.workbook.widgets.attention import bytes_moved


@pytest.mark.parametrize("rung", ["tensor_core", "pipelined"])
def test_the_bytes_moved_are_the_xrays(rung):
    (report,) = attention_ladder.examine(rung)
    loaded = 32 * report.counters.global_load_sectors
    assert bytes_moved(rung, 256) == loaded + report.arrays["out"].bytes_written


@pytest.mark.parametrize(
    ("head", "query", "key"),
    [
        ("layer 2, head 11", 5, "4, 'over'"),
        ("layer 0, head 1", 12, "2, 'fox'"),
        ("layer 3, head 10", 11, "2, 'fox'"),
        ("layer 3, head 2", 9, "0, 'The'"),
    ],
)
def test_each_head_has_the_habit_that_the_chapter_names(head, query, key):
    summary = widgets.attention_weights.draw(head=head, query=query).summary
    assert summary.endswith(f"to token {key}.")
