"""Interleaved blocks: what a GPU allows still works, and counting on an order fails."""

import numpy as np
import pytest

import minikernels as mk
from anycuda.cpu import backend
from anycuda.cpu.backend import interleaved
from minikernels import attention
from minikernels.attention import reference

from . import scans

SEEDS = range(6)
cpu = pytest.mark.usefixtures("on_cpu")


def run(body, grid, block, seed, size=1):
    """The body has `x`, which starts as zeros, and the thread's index `i`."""
    kernel = mk.Kernel(
        "__global__ void k(int* x) {"
        f" int i = blockIdx.x * blockDim.x + threadIdx.x;\n{body}\n}}",
        "k",
    )
    x = np.zeros(size, np.int32)
    with interleaved(seed):
        kernel(grid, block, (x,))
    return x.tolist()


def arrivals(grid, block, seed):
    return run("x[1 + atomicAdd(x, 1)] = i;", grid, block, seed, 1 + grid * block)[1:]


@pytest.mark.parametrize("by_ticket", [False, True])
@pytest.mark.parametrize("way", scans.RIGHT)
def test_a_right_scan_is_right_in_every_order(way, by_ticket):
    for seed in SEEDS:
        with interleaved(seed):
            for blocks, threads in [(1, 32), (2, 33), (9, 256), (75, 40)]:
                assert scans.is_right(way, blocks, threads, by_ticket)


@pytest.mark.parametrize("way", ["Packed64", "PackedChain"])
def test_a_scan_of_very_many_blocks_ends(way):
    for seed in range(3):
        with interleaved(seed):
            assert scans.is_right(way, 70_000, 1)


@cpu
@pytest.mark.parametrize("total", ["unsigned", "volatile unsigned"])
@pytest.mark.parametrize(
    "mistake", ["kNoWait", "kOwnFlag", "kIfForWhile", "kFlagFirst", "kNeighbourOnly"]
)
def test_a_scan_that_waits_wrongly_is_wrong(total, mistake):
    for blocks, threads in [(3, 1), (8, 64), (9, 256), (100, 32)]:
        with interleaved(1):
            assert not scans.is_right(f"TwoWords<{total}, {mistake}>", blocks, threads)


@cpu
@pytest.mark.parametrize("blocks", [2, 20])
def test_waiting_for_a_flag_that_nobody_sets_is_an_error(blocks):
    body = "if (i % 7 == 0) while (!atomicAdd(x, 0)) {}"
    with pytest.raises(mk.KernelError, match=r"of block \d+ waits for a value"):
        run(body, blocks, 1, seed=1)
    assert run("atomicAdd(x, 1);", blocks, 1, seed=1) == [blocks]


@cpu
def test_a_loop_that_never_calls_the_scheduler_is_stopped(monkeypatch):
    monkeypatch.setattr(backend, "STALL_SECONDS", 0.2)
    with interleaved(1), pytest.raises(mk.KernelError, match="none of its blocks"):
        scans.is_right("TwoWords<unsigned, kPlainFlag>", 3, 1)


@cpu
@pytest.mark.parametrize("threads", [1, 3, 64])
@pytest.mark.parametrize("blocks", [2, 9])
def test_blocks_that_share_a_total_disturb_each_other(blocks, threads):
    body = """if (threadIdx.x == 0) atomicExch(x, 0);
    __syncthreads();
    atomicAdd(x, 1);
    __syncthreads();
    x[1 + i] = atomicAdd(x, 0);"""
    assert run(body, 1, threads, 0, 1 + threads)[1:] == [threads] * threads
    assert set(run(body, blocks, threads, 0, 1 + blocks * threads)[1:]) != {threads}


@cpu
@pytest.mark.parametrize("blocks", [2, 8, 9, 17, 1000])
def test_the_first_block_is_not_first_nor_the_highest_last(blocks):
    clears = "if (i == 0) atomicExch(x, 0);\natomicAdd(x, 1);"
    assert run(clears, blocks, 1, seed=0)[0] < blocks
    reads = """atomicAdd(x, 1);
    __threadfence();
    __syncthreads();
    if (i == gridDim.x * blockDim.x - 1) x[1] = atomicAdd(x, 0);"""
    assert run(reads, blocks, 1, seed=1, size=2)[1] < blocks


@cpu
@pytest.mark.parametrize(("grid", "block"), [(1, 2), (1, 100), (2, 1), (30, 70)])
def test_atomics_come_out_of_order(grid, block):
    for seed in (0, 1):
        order = arrivals(grid, block, seed)
        assert order != sorted(order) == list(range(grid * block))


@cpu
def test_each_seed_has_one_order_of_its_own():
    orders = [tuple(arrivals(20, 70, seed)) for seed in SEEDS]
    assert len(set(orders)) == len(SEEDS)
    assert orders == [tuple(arrivals(20, 70, seed)) for seed in SEEDS]
    # Whatever the machine.
    assert arrivals(10, 1, seed=0) == [9, 6, 5, 4, 3, 2, 1, 0, 7, 8]


@cpu
@pytest.mark.parametrize(
    "step", ["atomicMax(x + 9, 0)", "__threadfence()", "*(volatile int*)(x + 9) = 0"]
)
def test_blocks_take_turns_with_no_barrier(step):
    body = f"for (int j = 0; j < 3; j++) {{ x[++x[0]] = i; {step}; }}"
    assert run(body, 2, 1, seed=0, size=10)[1:7] == [1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lock_and_the_last_block_work(seed):
    locks = """while (atomicCAS(x, 0, 1)) {}
    __threadfence();
    ((volatile int*)x)[1] += 1;
    __threadfence();
    atomicExch(x, 0);"""
    assert run(locks, 11, 35, seed, size=2) == [0, 11 * 35]
    last = """x[2 + i] = i;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0 && atomicAdd(x, 1) == gridDim.x - 1) {
      __threadfence();
      for (int j = 0; j < gridDim.x * blockDim.x; j++) x[1] += x[2 + j];
    }"""
    assert run(last, 19, 35, seed, size=2 + 19 * 35)[1] == sum(range(19 * 35))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_warp_may_wait_for_another(seed):
    body = """if (threadIdx.x % 32) return;
    while (atomicMax(x, 0) < i / 32) {}
    atomicAdd(x, 1);"""
    assert run(body, 3, 128, seed) == [12]


@cpu
def test_a_failure_names_its_block_and_the_next_launch_is_ordinary(capsys):
    with pytest.raises(mk.KernelError, match="thread 1 of block 4"):
        run("atomicAdd(x, 1); assert(i != 13);", 20, 3, seed=0)
    mk.Kernel('__global__ void k() { printf("%d", threadIdx.x); }', "k")(1, 3, ())
    assert capsys.readouterr().out == "012"


@pytest.mark.parametrize("seed", [-1, 2**64, 0.5, None])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(ValueError, match="seed must be"), interleaved(seed):
        pass


@cpu
@pytest.mark.parametrize("seed", SEEDS)
def test_tensor_cores_work_whichever_lane_runs_first(seed, rng):
    q, k, v = rng.standard_normal((3, 1, 1, 40, 32)).astype(np.float16)
    with interleaved(seed):
        found = attention.prefill(q, k, v, kernel="tensor_core")
    np.testing.assert_allclose(found, reference.prefill(q, k, v), atol=5e-3)


@cpu
def test_the_last_block_to_start_need_not_be_the_last_to_finish():
    body = """int ticket = atomicAdd(&x[0], 1);
    for (int step = 0; step < 600; step++) __threadfence();
    x[2 + ticket] = atomicAdd(&x[1], 1);"""
    finishes = [run(body, 4, 1, seed, size=6)[2:] for seed in (3, 5, 7, 9)]
    assert any(order[-1] != 3 for order in finishes)


@cpu
@pytest.mark.parametrize("size", [1, 100, 12_288])
def test_a_write_past_shared_memory_is_an_error(size):
    body = f"__shared__ volatile int s[{size}]; s[x[0] + AT] = 7; x[0] = s[x[0] + AT];"
    assert run(body.replace("AT", str(size - 1)), 1, 1, seed=1) == [7]
    with pytest.raises(mk.KernelError, match="past the end of its shared memory"):
        run(body.replace("AT", str(size)), 1, 1, seed=1)
