"""A struct argument, given as a dict of its fields."""

import numpy as np
import pytest

import minikernels as mk
from anycuda.source.signature import read_parameters
from anycuda.source.structs import layout_of

SOURCE = """
struct Shape {
  short rows;
  long long strides[2];
};
struct Base {
  const float* __restrict__ x;
};
struct Params : Base {
  bool negate;
  double scale;
  Shape shape;
  float* outputs[2];
  const float* bias;
};
__global__ void k(int cols, const Params p) {
  int row = blockIdx.x, col = threadIdx.x;
  if (row >= p.shape.rows || col >= cols) return;
  float value = p.scale * p.x[row * p.shape.strides[0] + col * p.shape.strides[1]];
  if (p.bias) value += p.bias[col];
  p.outputs[row % 2][row / 2 * cols + col] = p.negate ? -value : value;
}"""
KERNEL = mk.Kernel(SOURCE, "k")


def params(rng, to=np.asarray):
    return {
        "x": to(rng.standard_normal((7, 6)).astype(np.float32)),
        "negate": True,
        "scale": 0.5,
        "shape": {"rows": 6, "strides": [1, 6]},
        "outputs": [to(np.zeros((3, 7), np.float32)) for _ in range(2)],
    }


def check(given, bias=0):
    expected = -(0.5 * mk.asnumpy(given["x"]).T + bias)
    for half, output in enumerate(given["outputs"]):
        np.testing.assert_allclose(mk.asnumpy(output), expected[half::2], rtol=1e-6)


@pytest.mark.parametrize("to", [np.asarray, mk.asarray])
def test_fields_arrive_and_one_that_is_left_out_is_zero(rng, to):
    for _ in range(2):  # On a GPU, a second launch looks for a shortcut.
        given = params(rng, to)
        KERNEL(8, 32, (7, given))
        check(given)
    bias = rng.standard_normal(7).astype(np.float32)
    KERNEL(8, 32, (7, given | {"bias": to(bias)}))
    check(given, bias)


def test_the_xray_names_an_array_by_its_field(rng):
    given = params(rng)
    with mk.xray() as reports:
        KERNEL(8, 32, (7, given))
    check(given)
    assert reports[0].arrays["p.x"].bytes_read == 4 * 42
    assert reports[0].arrays["p.outputs[1]"].bytes_written == 4 * 21
    given["shape"]["strides"] = [1, 7]
    finding = KERNEL.xray(8, 32, (7, given)).findings[0]
    assert (finding.kind, finding.element) == ("out-of-bounds", "p.x[42]")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"scael": 1.0}, "scael"),
        ({"x); int y = (": 1}, "has no field named"),
        ({"x": np.zeros(42)}, r"p\.x.*float64"),
        ({"shape": {"rows": 70_000}}, r"p\.shape\.rows"),
        ({"shape": {"strides": [1] * 3}}, "the list for shape.strides is too long"),
        ({"shape": {"strides": 1}}, "give it a list"),
    ],
)
def test_a_field_is_checked_as_an_argument_is(rng, change, words):
    with pytest.raises(mk.KernelError, match=words):
        KERNEL(8, 32, (7, params(rng) | change))


def test_only_a_struct_takes_a_dict(rng):
    with pytest.raises(TypeError, match="is no struct"):
        KERNEL(8, 32, ({"cols": 7}, params(rng)))


@pytest.mark.usefixtures("on_cpu")
def test_both_compilers_lay_the_fields_out_alike(rng):
    nvrtc = pytest.importorskip("anycuda.gpu.nvrtc")

    def compiled(source):
        cubin = nvrtc.compile_for(source, 75).cubin
        return read_parameters(cubin, source.name, source.parameter_names())

    args = 7, params(rng)
    theirs = layout_of(KERNEL.unit, compiled(KERNEL.unit), args, compiled)
    assert theirs == KERNEL.layout(KERNEL.compile(), args, mk.device())
    assert [offset for _, offset in theirs.places] == [0, 0, 8, 16, 24, 32, 40, 48, 56]
    for strides, words in ((1, "give it a list"), ([1] * 3, "is too long")):
        args = 7, {"shape": {"strides": strides}}
        with pytest.raises(TypeError, match=words):
            layout_of(KERNEL.unit, compiled(KERNEL.unit), args, compiled)
