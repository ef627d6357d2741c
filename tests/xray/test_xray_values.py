"""The first NaN, and shared memory at each barrier."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import minikernels as mk
from minikernels.drawing import ORANGE, WIDGET_VIEW

pytestmark = pytest.mark.usefixtures("on_cpu")
INF = np.inf


def with_one(value, statement):
    """Thread 5 of block 1 has this value as `v`, and the others have 2."""
    source = f"""#include <cuda_fp16.h>
    __global__ void k(float* x) {{ float v = x[blockIdx.x * 32 + threadIdx.x];
    {statement}
    x[blockIdx.x * 32 + threadIdx.x] = v * 2; }}"""
    x = np.full(96, 2, np.float32)
    x[37] = value
    return mk.Kernel(source, "k").xray(3, 32, (x,))


@pytest.mark.parametrize(
    ("value", "statement", "words"),
    [
        (0, "v /= v;", "0 / 0"),
        (-INF, "v = expf(v - v);", "-inf - (-inf). In a softmax"),
        (100, "v = expf(v) / expf(v);", "inf / inf. An infinity often"),
        (-1, "v = sqrtf(v);", "(-1)"),
        (-1, "v = logf(v);", "(-1)"),
        (-1, "v = rsqrtf(v);", "(-1)"),
        (INF, "v = fmaf(v, 0, 1);", "inf * 0 + 1"),
        (INF, "v = double(v) * 0.0;", "inf * 0"),
        (7e4, "half h = v; v = h - h;", "inf - inf"),
    ],
)
def test_the_first_nan_has_its_line_thread_and_operands(value, statement, words):
    report = with_one(value, statement)
    assert report.first_nan.line == 3
    assert report.first_nan.message.startswith("Thread 5 of block 1 makes a NaN")
    assert words in report.first_nan.message
    assert report.findings == []
    assert "line 3, first NaN" in str(report)
    assert "First NaN" in report.html()


@pytest.mark.parametrize(
    ("value", "statement"),
    [(np.nan, "v = sqrtf(v) / v;"), (0, "v = 1 / v;"), (-INF, "v = expf(v);")],
)
def test_a_nan_that_was_given_or_an_infinity_is_no_first_nan(value, statement):
    assert with_one(value, statement).first_nan is None


def test_a_tensor_core_can_make_the_first_nan():
    source = """#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(const half* x) {
      fragment<matrix_a, 16, 16, 16, half, row_major> a;
      fragment<matrix_b, 16, 16, 16, half, row_major> b;
      fragment<accumulator, 16, 16, 16, float> c;
      fill_fragment(c, 0);
      load_matrix_sync(a, x, 16);
      load_matrix_sync(b, x, 16);
      mma_sync(c, a, b, c);
    }"""
    kernel = mk.Kernel(source, "k")
    x = np.zeros(256, np.float16)
    assert kernel.xray(1, 32, (x,)).first_nan is None
    x[3] = INF
    assert kernel.xray(1, 32, (x,)).first_nan.line == 10


SUMS = mk.Kernel(
    """__global__ void sums(const float* x, float* y) {
  __shared__ float partial[64];
  __shared__ int2 steps[2][3];
  extern __shared__ short spare[];
  int t = threadIdx.x;
  partial[t] = x[(blockIdx.y * 2 + blockIdx.x) * 64 + t];
  if (t < 5) spare[t] = -t;
  __syncthreads();
  for (int step = 32, turn = 0; step > 0; step /= 2, turn++) {
    if (t < step) partial[t] += partial[t + step];
    if (t == 0) steps[turn / 3][turn % 3] = {turn, step};
    __syncthreads();
  }
}""",
    "sums",
)


def sums(x, **options):
    return SUMS.xray((2, 3), 64, (x, np.zeros(6, np.float32)), 10, **options)


@pytest.mark.parametrize(("block", "row"), [(0, 0), (1, 1), ((1, 2), 5)])
def test_snapshots_follow_the_chosen_block(rng, block, row):
    x = rng.standard_normal((6, 64), np.float32)
    snapshots = sums(x, snapshot_block=block).snapshots
    assert [snapshot.line for snapshot in snapshots] == [8] + [12] * 6
    partial = x[row].copy()
    for snapshot, step in zip(snapshots, [0, 32, 16, 8, 4, 2, 1], strict=True):
        partial[:step] += partial[step : 2 * step]
        np.testing.assert_array_equal(snapshot.arrays["partial"], partial)
    last = snapshots[-1].arrays
    assert last["steps"][1].tolist() == [[3, 4], [4, 2], [5, 1]]
    assert last["spare"].tolist() == [0, -1, -2, -3, -4]


@pytest.mark.parametrize("block", [2, -1, (0, 3), (0, 0, 0, 0), 0.0, "0", ()])
def test_the_chosen_block_must_be_in_the_grid(block):
    with pytest.raises(ValueError, match="snapshot_block"):
        sums(np.ones(384, np.float32), snapshot_block=block)


def test_the_picture_marks_what_changed_and_its_slider_steps(rng):
    stepper = sums(rng.standard_normal(384, np.float32)).shared_memory()
    svg = stepper.draw(3).svg()
    marked = [
        "".join(element.itertext()).split(" =")[0]
        for element in ElementTree.fromstring(svg).iter()
        if element.get("fill") == ORANGE and len(element)
    ]
    steps = ["steps[0][2][0]", "steps[0][2][1]"]
    assert sorted(marked) == [f"partial[{i}]" for i in range(8)] + steps
    slider, screen = stepper.widget().children
    slider.value = 4
    assert screen.value == svg
    assert WIDGET_VIEW in stepper._repr_mimebundle_()


def test_a_long_block_keeps_its_first_snapshots_and_says_so():
    source = """__global__ void k() {
      __shared__ int count;
      for (int i = 0; i < 3000; i++) { count = i; __syncthreads(); }
    }"""
    report = mk.Kernel(source, "k").xray(1, 1, ())
    assert [int(each.arrays["count"]) for each in report.snapshots] == [*range(1024)]
    assert re.search("1,024 of 3,000", report.shared_memory().draw(1023).summary)


def test_no_barrier_means_no_picture():
    report = with_one(1, "")
    assert report.snapshots == []
    with pytest.raises(ValueError, match="no snapshots"):
        report.shared_memory()


@pytest.mark.parametrize("type_", ["int", "unsigned", "long long", "signed char"])
@pytest.mark.parametrize(
    ("then", "is_warned"), [("", True), ("if (x[0] == 0) code = 0;", False)]
)
def test_an_integer_made_of_a_nan_is_warned_of_if_it_matters(type_, then, is_warned):
    kernel = mk.Kernel(
        f"""__global__ void k(const float* x, int* y) {{
  {type_} code = roundf(x[0] / x[0]);
  {then}
  y[0] = code;
}}""",
        "k",
    )
    report = kernel.xray(1, 1, (np.zeros(1, np.float32), np.zeros(1, np.int32)))
    warnings = [(each.kind, each.line) for each in report.warnings]
    assert warnings == [("conversion", 2)] * is_warned
