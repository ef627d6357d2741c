"""The kernels are clean under the X-ray, and each rung saves what it is said to."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import minikernels as mk
from minikernels import gemm
from minikernels.gemm.launch import run
from minikernels.gemm.tuned import kernels as tuned
from minikernels.runtime import Call
from minikernels.workbook import ladder
from minikernels.workbook.widgets.gemm_limits import intensity
from minikernels.workbook.widgets.gemm_tiling import banks_of
from tools import record_gemm_counters

PORTABLE = [rung for rung in gemm.KERNELS if rung != "hopper"]
NSIGHT = json.loads(Path(__file__).with_name("nsight.json").read_bytes())


def complaints(reports):
    return [each for report in reports for each in report.findings + report.warnings]


@pytest.mark.parametrize("rung", PORTABLE)
@pytest.mark.parametrize("shape", [(131, 67, 37), (5, 8, 136)], ids=str)
def test_rungs_are_clean(problem, rung, shape):
    case = problem(*shape, ladder.dtype_of(rung))
    with mk.xray() as reports:
        c = gemm.matmul(case.a, case.b, kernel=rung, bias=case.bias, relu=True)
    case.check(c, bias=True, relu=True)
    assert rung in [report.name for report in reports]
    assert not complaints(reports)


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((1, 403, 37), "float16", "split_k"),
        ((1, 403, 40), "float16", "split_k"),
        ((6, 150, 3), "float32", "split_k"),
        ((7, 403, 37), "bfloat16", "split_k_tensor_core"),
        ((20, 70, 520), "float16", "split_k_tensor_core"),
        ((70, 70, 60), "float32", "pipelined"),
    ],
    ids=str,
)
def test_auto_shows_what_a_gpu_would_run_and_is_clean(problem, shape, dtype, expected):
    case = problem(*shape, dtype)
    with mk.xray() as reports:
        case.check(gemm.matmul(case.a, case.b, bias=case.bias), bias=True)
    assert reports[-1].name == expected
    assert not complaints(reports)


def test_the_cpu_devices_own_kernel_is_clean(problem):
    case = problem(33, 11, 390, "float32")
    with mk.xray() as reports, Call() as call:
        c = call.empty((33, 390), np.float32)
        run(call, tuned.cpu_gemm("float32"), call.copy(case.a), call.copy(case.b), c)
    case.check(c)
    assert not reports[0].findings


def test_a_preset_is_compiled_in(problem):
    case = problem(130, 16, 130, "float32")
    with mk.xray() as reports:
        gemm.matmul(case.a, case.b, kernel="register_blocked", preset="small")
    assert reports[0].grid == (3, 3, 1)
    assert reports[0].block == (256, 1, 1)
    assert reports[0].counters.barriers == 9 * 2 * 2


def test_the_counters_were_recorded_from_these_kernels():
    advice = "a rung has changed: run python -m tools.record_gemm_counters on a GPU"
    assert NSIGHT["source"] == record_gemm_counters.fingerprint(), advice


@cache
def counters(rung):
    return ladder.examine(rung).counters


@pytest.mark.parametrize(
    ("below", "rung", "counter", "factor"),
    [
        ("naive", "coalesced", "global_load_sectors", 6),
        ("naive", "coalesced", "global_store_sectors", 8),
        ("coalesced", "tiled", "global_load_requests", 32),
        ("coalesced", "tiled", "global_load_sectors", 20),
        ("tiled", "register_blocked", "global_load_sectors", 4),
        ("tiled", "register_blocked", "shared_load_requests", 8),
        ("tiled", "register_blocked", "shared_load_wavefronts", 2),
        ("register_blocked", "vectorized", "global_load_requests", 4),
        ("register_blocked", "vectorized", "global_store_sectors", 8),
        ("register_blocked", "vectorized", "shared_load_wavefronts", 1.5),
        ("vectorized", "double_buffered", "barriers", 2),
        ("double_buffered", "warp_tiled", "shared_load_wavefronts", 1.49),
        ("warp_tiled", "tensor_core", "shared_load_wavefronts", 3.99),
        ("warp_tiled", "tensor_core", "global_store_sectors", 2),
    ],
)
def test_each_rung_saves_what_its_chapter_says_under_the_xray_and_on_a_gpu(
    below, rung, counter, factor
):
    assert counters(below)[counter] >= factor * counters(rung)[counter]
    assert NSIGHT["rungs"][below][counter] >= factor * NSIGHT["rungs"][rung][counter]


@pytest.mark.parametrize("rung", PORTABLE)
def test_the_roofline_has_the_xrays_intensity(rung):
    assert intensity(rung) == pytest.approx(
        2 * NSIGHT["side"] ** 3 / (32 * counters(rung).global_load_sectors)
    )


def wavefronts(access, padding):
    return np.bincount(np.ravel(banks_of(access, padding)[1])).max()


def test_the_padding_widget_agrees_with_a_gpu():
    gpu = NSIGHT["rungs"]
    # A's transposing stores. B's take as many wavefronts, and never conflict.
    stores = NSIGHT["side"] ** 2 // 32
    for name, padding in (("vectorized", 4), ("vectorized without padding", 0)):
        assert gpu[name]["shared_store_wavefronts"] == stores * (
            wavefronts("transposing store", padding) + 1
        )
    assert wavefronts("transposing store", 2) == 1
    assert (wavefronts("fragment load", 0), wavefronts("fragment load", 8)) == (4, 1)
    padded, plain = (
        gpu[name]["shared_load_wavefronts"]
        for name in ("tensor_core", "tensor_core without padding")
    )
    assert padded == counters("tensor_core").shared_load_wavefronts
    # Two warps load each 8 × 8 of A, and two of B, whose rows conflict 8 ways.
    loads = 2 * NSIGHT["side"] ** 2 // 64
    assert plain == pytest.approx(
        padded + loads * (wavefronts("fragment load", 0) - 1) + loads * (8 - 1),
        rel=0.01,
    )
