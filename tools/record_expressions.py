"""Stores what a GPU makes of tests/runtime/expressions.txt.

python -m tools.record_expressions [FILE]

The tests hold the CPU device to these values, so run this on a GPU after adding an
expression.
"""

import json
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import minikernels as mk
from minikernels.runtime import NvccWarning

CORPUS = Path(__file__).parents[1] / "tests" / "runtime" / "expressions.txt"
RECORDING = CORPUS.with_suffix(".json")
_FLOATS = np.array(
    [
        [1.5, -2.25, 0, -0.0, 100.7, 1e-3, np.inf, np.nan],
        [2.5, 3.5, -0.0, 0, -7, np.nan, 1, 2],
    ],
    "f4",
)
_INTS = np.array(
    [
        [1, -3, 0, 7, -100, 5, 2**20 + 1, -1],
        [2, 3, 1, 4, 9, 5, 16, 7],
        [0, 1, 5, 31, 32, 33, 40, 64],
    ],
    "i4",
)
# Each lane has its own two floats, x and y, and its own three words, p, q and r.
_SPECIAL_FLOATS = np.array(
    [
        (0, 0), (-0.0, 2), (0, -1), (1, np.inf), (-1, np.inf), (1, np.nan), (-2, 2),
        (-2, 3), (-2.5, 0.5), (2.5, -2), (0.5, -np.inf), (-0.5, 0), (3, 1e38),
        (-3, -1e38), (127.5, 0.1), (200, 1), (-200, -0.0), (300, 1e-40), (7e4, 7e4),
        (-7e4, 3), (3e9, -1), (-3e9, 1), (1e19, 1e19), (-1e19, 2), (1e-40, 1e-40),
        (-1e-40, 1), (3e38, 3e38), (np.inf, 0), (np.inf, 1e38), (-np.inf, np.inf),
        (np.nan, 0), (np.nan, np.nan),
    ],
    "f4",
).T  # fmt: skip
_WORDS = np.array(
    [
        0, 1, 31, 32, 33, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x800000, 0xC8C8C8C8,
        0x80808080, 0x7F7F7F7F, 0x12345678, 0xFEDCBA98, 0x8000FFFF, 0x01010101,
    ],
    "u4",
).view("i4")  # fmt: skip
_SPECIAL_INTS = np.array(
    [np.tile(_WORDS, 2), [*_WORDS, *_WORDS[::-1]], [*np.roll(_WORDS, 5), *_WORDS]]
)

HEAD = """\
struct Pair {
  float value;
  int index;
};
enum Count { ONE = 1, TWO };
template <class T, class Change>
__device__ T after(double* own, T before, Change change) {
  *(T*)own = before;
  change((T*)own);
  return *(T*)own;
}
template <class Wanted, class T>
__device__ double checked(T value) {
  static_assert(std::is_same<T, Wanted>::value, "the expression has another type");
  if constexpr (sizeof value == 2) {
    return float(value);
  } else {
    return value;
  }
}
#define VARIABLES \\
  int lane = threadIdx.x; \\
  int i = ints[lane % 8]; \\
  int j = ints[8 + lane % 8]; \\
  int distance = ints[16 + lane % 8]; \\
  float f = floats[lane % 8]; \\
  float g = floats[8 + lane % 8]; \\
  bool b = i > 0; \\
  signed char c = i; \\
  short s = i; \\
  unsigned u = j; \\
  double d = f / 3.0; \\
  double* own = scratch + lane; \\
  long long ll = i * (1ll << 33); \\
  unsigned long long ull = j; \\
  half h = f; \\
  half k = g; \\
  half2 h2 = make_half2(h, k); \\
  __nv_bfloat16 bf = f; \\
  float x = floats[16 + lane]; \\
  float y = floats[48 + lane]; \\
  int p = ints[24 + lane]; \\
  int q = ints[56 + lane]; \\
  int r = ints[88 + lane];
__global__ void evaluate(const float* floats, const int* ints, double* scratch,
                         double* out) {
"""
FIRST_LINE = HEAD.count("\n") + 1


@dataclass(frozen=True)
class Expression:
    kind: str
    text: str
    warns: bool


def corpus() -> list[Expression]:
    lines = [
        line
        for line in CORPUS.read_text(encoding="utf-8").splitlines()
        if line and not line.startswith("#")
    ]
    rows = [[cell.strip() for cell in line.split(" | ")] for line in lines]
    return [Expression(kind, text, rest == ["warns"]) for kind, text, *rest in rows]


def source(expressions: list[Expression]) -> str:
    """A kernel with an expression on each line from FIRST_LINE on."""
    lines = []
    for row, each in enumerate(expressions):
        value = f"checked<{each.kind}>({each.text})"
        lines.append(f"  {{ VARIABLES out[{32 * row} + lane] = {value}; }}\n")
    return f"{HEAD}{''.join(lines)}}}\n"


def values() -> dict[str, list[float]]:
    """What each expression gives in each lane, on the present device."""
    expressions = corpus()
    out = np.zeros((len(expressions), 32))
    kernel = mk.Kernel(source(expressions), "evaluate")
    with warnings.catch_warnings(action="ignore", category=NvccWarning):
        floats = np.append(_FLOATS, _SPECIAL_FLOATS)
        kernel(1, 32, (floats, np.append(_INTS, _SPECIAL_INTS), np.zeros(32), out))
    return {each.text: row.tolist() for each, row in zip(expressions, out, strict=True)}


if __name__ == "__main__":
    with mk.use("gpu") as gpu:
        recording = {"card": gpu.name, **values()}
    rows = ",\n".join(
        f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recording.items()
    )
    file = Path(sys.argv[1]) if sys.argv[1:] else RECORDING
    file.write_text(f"{{\n{rows}\n}}\n", encoding="utf-8")
