"""`Kernel.xray` and `mk.xray()`: what they change, what they count, and what they
refuse."""

import numpy as np
import pytest

import minikernels as mk
from minikernels.xray import COUNTERS, TooLarge
from tools.xray_cases import read

pytestmark = pytest.mark.usefixtures("on_cpu")
FAULTY = read("faulty.cu")

TRANSPOSE = mk.Kernel(
    """__global__ void transpose(const float* x, float* y, int ld) {
  __shared__ float tile[32 * 33];
  int row = threadIdx.y, col = threadIdx.x;
  tile[row * ld + col] = x[row * 32 + col];
  __syncthreads();
  y[row * 32 + col] = tile[col * ld + row];
}""",
    "transpose",
)
SCALE = mk.Kernel(
    """__global__ void scale(float* x, int n, int repeats) {
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = first; i < n; i += gridDim.x * blockDim.x)
    for (int repeat = 0; repeat < repeats; repeat++) x[i] *= 2;
}""",
    "scale",
)


def nonzero(counters):
    return {name: count for name, count in counters.items() if count}


@pytest.mark.parametrize("place", [np.array, mk.asarray])
def test_xray_leaves_its_arguments_unchanged(place):
    x = place(np.arange(100, dtype=np.float32))
    assert SCALE.xray(2, 64, (x, 100, 1)).counters.global_store_requests == 4
    np.testing.assert_array_equal(x, np.arange(100))


def test_xray_neither_prints_nor_changes_device_variables(capsys):
    kernel = mk.Kernel(
        '__device__ int runs; __global__ void k() { printf("%d", ++runs); }', "k"
    )
    kernel.xray(1, 1, ())
    with mk.xray():
        kernel(1, 1, ())
    assert capsys.readouterr().out == "1"


def test_calls_in_a_with_block_give_their_results_and_a_report_each(rng):
    x = rng.standard_normal((32, 32), np.float32)
    y = np.zeros_like(x)
    with mk.xray() as reports:
        TRANSPOSE(1, (32, 32), (x, y, 33))
        SCALE(3, 64, (y, y.size, 1))
    SCALE(3, 64, (y, y.size, 1))
    np.testing.assert_array_equal(y, 4 * x.T)
    assert [(report.name, report.grid, report.block) for report in reports] == [
        ("transpose", (1, 1, 1), (32, 32, 1)),
        ("scale", (3, 1, 1), (64, 1, 1)),
    ]


def test_an_error_in_a_with_block_ends_the_xray():
    with pytest.raises(TypeError, match="takes 3 arguments"), mk.xray() as reports:
        SCALE(1, 1, ())
    SCALE(1, 1, (np.ones(1, np.float32), 1, 1))
    assert reports == []


@pytest.mark.parametrize(("ld", "ways"), [(32, 32), (33, 1)])
def test_counters_by_line_and_in_total(ld, ways):
    report = TRANSPOSE.xray(
        1, (32, 32), (np.ones(1024, np.float32), mk.empty(1024), ld)
    )
    load = {"global_load_requests": 32, "global_load_sectors": 128}
    load |= {"shared_store_requests": 32, "shared_store_wavefronts": 32}
    store = {"global_store_requests": 32, "global_store_sectors": 128}
    store |= {"shared_load_requests": 32, "shared_load_wavefronts": 32 * ways}
    assert {line: nonzero(counters) for line, counters in report.lines.items()} == {
        4: load,
        5: {"barriers": 1},
        6: store,
    }
    assert report.counters == load | store | {"barriers": 1}
    assert tuple(report.counters) == COUNTERS


def test_a_request_gives_each_active_lanes_element():
    load, _ = SCALE.xray(1, 32, (np.ones(10, np.float32), 10, 1)).requests
    assert (load.line, load.space, load.action, load.width, load.cost) == (
        4,
        "global",
        "load",
        4,
        2,
    )
    assert {lane: element for lane, (_, element) in load.lanes.items()} == {
        lane: f"x[{lane}]" for lane in range(10)
    }


def test_a_view_of_a_device_array_keeps_its_alignment():
    x = mk.asarray(np.ones(40, np.float32))
    assert [
        SCALE.xray(1, 32, (x[start:], 32, 1)).counters.global_load_sectors
        for start in (0, 1, 8)
    ] == [4, 5, 4]


def test_a_misspelt_counter_lists_the_real_ones():
    with pytest.raises(AttributeError, match="global_load_sectors"):
        _ = SCALE.xray(1, 1, (np.ones(1, np.float32), 1, 1)).counters.sectors


@pytest.mark.parametrize(
    ("grid", "size", "why"),
    [(2**20, 1, "268,435,456 threads"), (1, 3 * 2**28, "3.00 GiB")],
)
def test_too_many_threads_or_bytes_are_refused_before_compiling(grid, size, why):
    with pytest.raises(TooLarge, match=f"{why}.*Try smaller arrays"):
        mk.Kernel("__global__ void k(float* x) { does not compile }", "k").xray(
            grid, 256, (np.empty(size, "f4"),)
        )


def test_a_long_launch_is_refused_after_its_first_blocks():
    x = np.ones(2**20, np.float32)
    with pytest.raises(TooLarge, match="Try smaller arrays"), mk.xray() as reports:
        SCALE(2**12, 256, (x, x.size, 10_000))
    assert reports == []
    assert (x == 1).all()


def test_one_block_that_is_still_crossing_an_array_is_too_large_and_not_endless():
    with pytest.raises(TooLarge), mk.xray(patience=0.05):
        SCALE(1, 32, (np.ones(2**20, np.float32), 2**20, 1))


@pytest.mark.parametrize("patience", [0, -1, 9, float("nan")])
def test_patience_is_checked(patience):
    with pytest.raises(ValueError, match="patience"), mk.xray(patience=patience):
        pass


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("null_bias", "null pointer"),
        ("shuffle_in_a_branch", "waits here for the lanes in its mask"),
    ],
)
def test_a_crash_on_the_cpu_is_explained(name, words):
    case = FAULTY[name]
    ((_, line),) = case.faults
    with pytest.raises(
        mk.KernelError, match=f"The X-ray says:\nline {line}: .*{words}"
    ) as raised:
        case.kernel()(*case.launch())
    assert raised.value.line == line
    assert case.source.split("\n")[line - 1] in str(raised.value)


def test_overrunning_a_local_array_by_far_is_explained():
    source = """__global__ void k(const float* x, float* y) {
      float kept[4];
      for (int i = 0; i < 4000; i++) kept[i] = x[i % 9];
      y[threadIdx.x] = kept[threadIdx.x % 4];
    }"""
    with pytest.raises(
        mk.KernelError, match=r"line 3: Thread 0 of block 0 writes kept\[4\]"
    ):
        mk.Kernel(source, "k")(1, 32, (np.ones(9, np.float32), np.ones(32, np.float32)))


def test_a_failed_assert_is_raised_with_its_line():
    kernel = mk.Kernel("__global__ void k() {\n  assert(threadIdx.x < 5);\n}", "k")
    with pytest.raises(mk.KernelError, match=r"line 2: assert.* failed in thread 5"):
        kernel.xray(1, 8, ())
