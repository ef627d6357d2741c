import numpy as np
import pytest

import minikernels as mk
from minikernels import ops
from tools.kernel_lists.ops import instances

ARGMAX_CASES = [
    ((9, 43), 1),
    ((2, 9001), 1),
    ((1, 140_001), 1),
    ((4200, 8), 0),
    ((515, 5), 0),
    ((70, 5), 0),
]


def clean(reports):
    assert reports
    assert [
        str(finding)
        for report in reports
        for finding in report.findings + report.warnings
    ] == []
    return {report.name for report in reports}


def instances_of(operator):
    return {
        kernel.name for kernel in instances() if kernel.name.startswith(f"{operator}_")
    }


def test_logaddexp2(rng):
    with mk.xray() as reports:
        for dtype in ("float32", "float16", "bfloat16"):
            x = rng.standard_normal((37, 61)).astype(dtype)
            ops.logaddexp2(x, x, dtype=dtype)
        ops.logaddexp2(x, np.arange(61))
    assert clean(reports) == instances_of("logaddexp2")


def test_masked_scale(rng):
    with mk.xray() as reports:
        for types in [
            ("float32", "uint8"),
            ("float16", "int8"),
            ("bfloat16", "float16"),
            ("float32", "float32"),
        ]:
            x, mask = (rng.integers(0, 9, (37, 61)).astype(dtype) for dtype in types)
            ops.masked_scale(x, mask, 2)
        ops.masked_scale(x, np.broadcast_to(mask[0], x.shape), 2)
    assert clean(reports) == instances_of("masked_scale")


def test_argmax(rng):
    with mk.xray() as reports:
        for dtype in ("float32", "float16"):
            for shape, axis in ARGMAX_CASES:
                x = rng.standard_normal(shape).astype(dtype)
                np.testing.assert_array_equal(ops.argmax(x, axis), x.argmax(axis))
    assert clean(reports) == instances_of("argmax")


@pytest.mark.parametrize("axis", [0, 1])
def test_argmax_reads_each_sector_once(rng, axis):
    x = rng.standard_normal((128, 512)).astype(np.float32)
    with mk.xray() as reports:
        ops.argmax(x, axis)
    assert reports[0].counters.global_load_sectors == x.nbytes // 32


@pytest.mark.parametrize("width", [64, 72])
def test_a_transposed_operand_is_read_in_whole_sectors(rng, on_cpu, width):
    x = mk.asarray(rng.standard_normal((width, 64)), np.float32)
    with mk.xray() as reports:
        ops.logaddexp2(x.T, np.float32(1))
    # A warp reads the one number once for each place in a run.
    broadcast_reads = 8 * x.size // (8 * 32)
    assert (
        clean(reports)
        and reports[0].counters.global_load_sectors == x.nbytes // 32 + broadcast_reads
    )
