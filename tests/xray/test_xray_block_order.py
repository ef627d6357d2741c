"""Blocks that hand values to each other: which ways pass, and which are races."""

import numpy as np
import pytest

import minikernels as mk

from ..runtime import scans

pytestmark = pytest.mark.usefixtures("on_cpu")

LAST_BLOCK = """__global__ void k(%s int* partial, int* arrived, int* total) {
  partial[blockIdx.x] = blockIdx.x;
  __threadfence();
  int ticket = atomicAdd(arrived, 1);
  if (%s != gridDim.x - 1) return;
  __threadfence();
  for (int block = 0; block < gridDim.x; block++) *total += partial[block];
}"""


@pytest.mark.parametrize("qualifier", ["", "volatile"])
@pytest.mark.parametrize("blocks", [2, 50])
def test_the_highest_block_need_not_be_the_last(blocks, qualifier):
    def findings(who):
        arrays = [np.zeros(size, np.int32) for size in (blocks, 1, 1)]
        with mk.xray() as reports:
            mk.Kernel(LAST_BLOCK % (qualifier, who), "k")(blocks, 1, arrays)
        assert arrays[2] == sum(range(blocks))
        return reports[0].findings

    assert findings("ticket") == []
    (race,) = findings("blockIdx.x")
    assert (race.kind, race.line) == ("race", 7)
    assert "the highest need not be the last" in race.message


def scan_report(way, blocks, by_ticket=False):
    with mk.xray() as reports:
        assert scans.is_right(way, blocks, 40, by_ticket)
    return reports[0]


@pytest.mark.parametrize("by_ticket", [False, True])
@pytest.mark.parametrize("way", scans.RIGHT)
def test_a_right_scan_has_no_finding(way, by_ticket):
    for blocks in (1, 2, 3, 70):
        report = scan_report(way, blocks, by_ticket)
        assert report.findings + report.warnings == []


@pytest.mark.parametrize("total", ["unsigned", "volatile unsigned"])
@pytest.mark.parametrize(
    "mistake",
    [
        "kNoWait",
        "kOwnFlag",
        "kIfForWhile",
        "kFlagFirst",
        "kNeighbourOnly",
        "kNoFences",
        "kFenceLast",
        "kPlainFlag",
    ],
)
def test_a_scan_that_waits_wrongly_is_a_race(total, mistake):
    report = scan_report(f"TwoWords<{total}, {mistake}>", blocks=4)
    assert {finding.kind for finding in report.findings} == {"race"}


def messages(body, grid, block=1):
    kernel = mk.Kernel(
        f"__global__ void k(int* x) {{ int b = blockIdx.x;\n{body} }}", "k"
    )
    report = kernel.xray(grid, block, (np.zeros(8, np.int32),))
    return [finding.message for finding in report.findings]


@pytest.mark.parametrize(
    ("wait", "races"),
    [
        ("while (!(sum = words[j])) {}", False),
        ("for (bool done = false; !done;) if ((sum = words[j])) done = true;", False),
        ("sum = words[j];", True),
        ("if (!(sum = words[j])) sum = words[j];", True),
        ("if (words[j] > sum) sum = words[j];", True),
    ],
)
def test_a_packed_word_must_be_waited_for(wait, races):
    body = f"""volatile int* words = x; int sum = 0;
    for (int j = 0; j < b; j++) {{ {wait} }}
    words[b] = sum + 1;"""
    assert bool(messages(body, grid=3)) == races


@pytest.mark.parametrize("atomic", ["atomicAdd", "atomicMax", "atomicExch"])
def test_an_atomic_for_the_block_races_with_other_blocks(atomic):
    assert messages(f"{atomic}_block(x + b, 1);", grid=3, block=64) == []
    assert messages(f"{atomic}_system(x, 1);", grid=3) == []
    for body in [
        f"{atomic}_block(x, 1);",
        f"if (b) {atomic}_block(x, 1); else {atomic}(x, 1);",
        f"if (b) {atomic}(x, 1); else {atomic}_block(x, 1);",
    ]:
        (message,) = messages(body, grid=2)
        assert "leave out the _block" in message
