"""What an estimate says. Nothing here is timed: the times come from recordings."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import minikernels as mk
from anycuda.xray import gpus
from tools import estimate_tables
from tools.xray_cases import fingerprint, source_of

BODIES = {
    "DRAM": "y[i] = x[i];",
    "L2": "y[i] = x[i * 4099u % n];",
    "L1 and shared memory": """__shared__ float tile[32 * 256];
        float* own = tile + 32 * threadIdx.x;
        *own = x[i];
        for (int j = 1; j < 32; j++) own[j] = own[j / 2] + 1;
        y[i] = own[31];""",
    "arithmetic": """float v = x[i];
        for (int j = 0; j < 300; j++) v = v * v + 0.1f;
        y[i] = v;""",
    "atomics": "atomicAdd(y, x[i]);",
}
N = 2**22
X = np.ones(N, np.float32)


def kernel_of(body):
    source = f"""__global__ void k(const float* x, float* y, int n) {{
      for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n;
           i += gridDim.x * blockDim.x) {{
        {body}
      }}
    }}"""
    return mk.Kernel(source, "k")


COPY = kernel_of(BODIES["DRAM"])


def estimate(kernel=COPY, n=N, blocks=None, **options):
    args = X[:n], np.zeros(n, np.float32), n
    return kernel.estimate(blocks or n // 1024, 256, args, **options)


@pytest.mark.parametrize("bound", BODIES)
def test_the_bound_is_the_part_that_the_kernel_leans_on(bound):
    found = estimate(kernel_of(BODIES[bound]))
    assert found.bound == bound
    assert found.microseconds > found.limits[bound]
    assert f"limited by {bound}" in str(found)


def test_one_block_has_too_little_parallelism():
    one, many = estimate(blocks=1), estimate()
    assert one.bound == "too little parallelism"
    assert one.microseconds > 100 * many.microseconds


def test_a_sample_stands_for_the_whole_launch():
    found = estimate(kernel_of("y[i] = 2 * x[i] + 1;"))
    assert found.sampled_blocks < found.blocks == 4096
    assert (found.dram_bytes, found.flops) == (8 * N, 2 * N)


def test_cards_rank_by_their_memory_and_the_t4_owns_up():
    found = {card: estimate(card=card) for card in ("H200", " h100", "T4")}
    times = [each.microseconds for each in found.values()]
    assert times == sorted(set(times))
    assert estimate() == found[" h100"]
    assert all(str(each).startswith("Estimate for k") for each in found.values())
    assert "published figures" in str(found["T4"])
    assert "published" not in str(found["H200"])


def test_the_arrays_are_left_as_they_were():
    y = np.zeros(N, np.float32)
    COPY.estimate(4096, 256, (X, y, N))
    assert not y.any()


@pytest.mark.parametrize("body", ["y[i] = x[i];", "y[i] = 2 * x[i];", ""])
def test_it_shows_itself_as_bars_and_a_roofline(body):
    bundle = estimate(kernel_of(body))._repr_mimebundle_()
    text = "".join(ElementTree.fromstring(bundle["image/svg+xml"]).itertext())
    assert all(bound in text for bound in BODIES)
    assert ("no place on the roofline" in text) == ("*" not in body)
    assert "Estimate" in bundle["text/plain"]


@pytest.mark.parametrize("card", ["A100", "", 100, None])
def test_an_unknown_card_lists_the_known_ones(card):
    with pytest.raises(ValueError, match="H100, H200, T4"):
        estimate(card=card)


@pytest.mark.parametrize(
    ("kernel", "options", "words"),
    [
        (kernel_of("y[i] = x[i + n];"), {}, "a launch with a fault has no estimate"),
        (mk.Kernel(COPY.source, "k", arch=80), {"card": "T4"}, "needs sm_80"),
        (COPY, {"card": "T4", "shared_mem": 100_000}, "more than a block can have"),
    ],
)
def test_a_launch_that_would_not_run_has_no_estimate(kernel, options, words):
    with pytest.raises(mk.KernelError, match=words):
        estimate(kernel, **options)


@pytest.mark.slow
def test_an_endless_kernel_has_no_estimate():
    with pytest.raises(mk.KernelError, match=r"too long|no estimate"):
        estimate(kernel_of("while (x[i] > 0) y[i]++;"))


@pytest.mark.parametrize("card", estimate_tables.CARDS)
def test_the_constants_come_from_a_recording_of_this_source(card):
    recorded = estimate_tables.recorded(card)
    assert card in recorded.pop("device")
    for file, times in recorded.items():
        advice = f"{file} has changed: run python -m tools.record_times on an {card}"
        assert times["sha256"] == fingerprint(source_of(file)), advice
    stored = json.loads(gpus.CALIBRATED.read_bytes())[card]
    assert stored == estimate_tables.constants(card)


@pytest.mark.slow
def test_it_holds_on_kernels_that_it_was_not_calibrated_on():
    for card in estimate_tables.CARDS:
        score = estimate_tables.score(card, "unseen.cu")
        assert score.kernels >= 40
        assert score.ranked_rightly >= 0.9 * score.pairs
        assert score.within_2 >= 0.8 * score.kernels
    page = estimate_tables.PAGE.read_text("utf-8")
    advice = "run python -m tools.estimate_tables"
    assert page == estimate_tables.rewritten(page), advice
