"""The workbook's old names, and what `show` shows in place of code that is gone."""

import tomllib
from pathlib import Path

from ..drawing import charts
from ..workbook import listings, widgets
from ._names import add_module

add_module("minikernels.workbook.charts", charts)

widgets.RENAMED |= {
    # Chapters 00 and 01.
    # Chapters 02 to 05.
    "dart": "inverse_cdf",
    "peaks": "threshold",
    "opened_groups": "groups_read",
    "depth_bins": "top_p_histogram",
    # Chapters 06 to 09.
    "gemm_patch": "gemm_thread_tile",
    "gemm_ring": "gemm_pipeline",
    # Chapters 10 and 11.
    # Chapter 12.
}

_SUCCESSORS = Path(__file__).with_name("successors.toml").read_text(encoding="utf-8")
for _table in tomllib.loads(_SUCCESSORS).values():
    for _old, _new in _table.items():
        listings.SUCCESSORS.setdefault(_old, []).append(_new)
