"""Blocks that hand values to each other: which ways pass, and which are races."""

import numpy as np
import pytest

import minikernels as mk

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
