"""Chapter 15: from weights to codes, and back in registers."""

from dataclasses import replace

import numpy as np

from minikernels.quant import reference
from minikernels.workbook.exercises import (
    BLOCK,
    UNWRITTEN,
    Draw,
    Floats,
    Inputs,
    KernelExercise,
    OneOf,
    Size,
    Trial,
    edited,
)

from ._shared import MANY, before, product, up_to

_ENCODE = """
#include "reduce.cuh"

// A warp takes a group of 32 weights. The codes run from 0 to 15.
__global__ void encode(const float* weights, int* codes, float* scales,
                       float* offsets) {
  int group = blockIdx.x;
  int at = group * 32 + threadIdx.x;
  float weight = weights[at];
  float smallest = -warp_max(-weight);
  float scale = (warp_max(weight) - smallest) / 15;
  codes[at] = scale > 0 ? roundf((weight - smallest) / scale) : 0;
  if (threadIdx.x == 0) {
    scales[group] = scale;
    offsets[group] = smallest;
  }
}
"""


def _encode_trial(draw: Draw, groups: int) -> Trial:
    weights = draw.floats("weights", groups, 32)
    scale, offset = reference.full_range(weights, 4)
    # A weight halfway between two codes could round either way, so it is moved.
    is_halfway = np.abs((weights - offset) / scale % 1 - 0.5) < 0.01
    weights = np.where(is_halfway, offset, weights).astype(np.float32)
    expected = {
        "codes": reference.encode(weights, scale, offset, 4).astype(np.int32),
        "scales": scale[:, 0].astype(np.float32),
        "offsets": offset[:, 0].astype(np.float32),
    }
    args = {"weights": weights} | dict.fromkeys(expected, UNWRITTEN)
    advice = "" if scale.all() else "A constant group has a scale of 0, and codes of 0."
    return Trial(groups, 32, args, expected, if_wrong=advice)


ENCODE = KernelExercise(
    name="encode",
    solution=_ENCODE,
    starter=up_to(_ENCODE, "  float smallest"),
    hints=[
        "`warp_max` gives every lane the largest, and `-warp_max(-x)` the smallest.",
        "A cast to int drops the fraction. `roundf` goes to the nearest.",
    ],
    inputs=Inputs(_encode_trial, groups=MANY, weights=Floats()),
    atol=1e-7,
)

_PACK = """
// A thread makes one word of eight 4-bit codes, with the first in its lowest bits.
__global__ void pack_codes(const int* codes, unsigned* words) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned word = 0;
  for (int i = 0; i < 8; i++) {
    word |= unsigned(codes[8 * at + i]) << (4 * i);
  }
  words[at] = word;
}
"""


def _pack_trial(draw: Draw, grid: int, block: int) -> Trial:
    codes = draw.ids(16, 8 * grid * block)
    args = {"codes": codes, "words": UNWRITTEN}
    return Trial(grid, block, args, {"words": reference.pack(codes, 4)})


PACK_CODES = KernelExercise(
    name="pack_codes",
    solution=_PACK,
    starter=up_to(_PACK, "  unsigned word ="),
    hints=["`code << 4 * i` moves a code to place i, and `|` joins it to the others."],
    inputs=Inputs(
        _pack_trial, grid=Size(5000, label="blocks"), block=replace(BLOCK, usual=1)
    ),
    rtol=0,
    atol=0,
)

_SIGNED = """
// Symmetric 4-bit weights: a code from -8 to 7, in two's complement, times a scale.
// A block takes a word, and a thread one of its eight codes.
__global__ void signed_codes(const unsigned* words, float* weights, float scale) {
  int code = (words[blockIdx.x] >> (4 * threadIdx.x)) & 15;
  if (code >= 8) code -= 16;
  weights[8 * blockIdx.x + threadIdx.x] = code * scale;
}
"""


def _signed_trial(draw: Draw, words: int, scale: float) -> Trial:
    codes = draw.ids(16, 8 * words) - 8
    args = {
        "words": reference.pack(codes % 16, 4),
        "weights": UNWRITTEN,
        "scale": scale,
    }
    return Trial(words, 8, args, {"weights": (codes * scale).astype(np.float32)})


SIGNED_CODES = KernelExercise(
    name="signed_codes",
    solution=_SIGNED,
    starter=edited(_SIGNED, "  if (code >= 8) code -= 16;\n", ""),
    hints=["In four bits, 1111 means -1 and 1000 means -8. What does the mask give?"],
    inputs=Inputs(_signed_trial, words=Size(5000), scale=OneOf(0.5, 0.0, 0.125, 100.0)),
)

_LATE = """
// A thread takes one output. Each word has the 4-bit codes of 8 inputs, and is a group.
// words, scales and offsets are [groups, outputs].
__global__ void late_scale(const float* x, const unsigned* words, const float* scales,
                           const float* offsets, float* y, int groups) {
  float sum = 0;
  for (int group = 0; group < groups; group++) {
    int at = group * blockDim.x + threadIdx.x;
    unsigned word = words[at];
    float products = 0;
    float inputs = 0;
    for (int i = 0; i < 8; i++) {
      float input = x[8 * group + i];
      products += ((word >> (4 * i)) & 15) * input;
      inputs += input;
    }
    sum += scales[at] * products + offsets[at] * inputs;
  }
  y[threadIdx.x] = sum;
}
"""
_EARLY = (
    before(_LATE, "    unsigned word =")
    + """    for (int i = 0; i < 8; i++) {
      unsigned code = (words[at] >> (4 * i)) & 15;
      sum += (code * scales[at] + offsets[at]) * x[8 * group + i];
    }
  }
  y[threadIdx.x] = sum;
}
"""
)


def _late_trial(draw: Draw, outputs: int, groups: int) -> Trial:
    x = draw.floats("x", 8 * groups)
    codes = draw.ids(16, groups, outputs, 8)
    scales = draw.floats("scales", groups, outputs)
    offsets = draw.floats("offsets", groups, outputs)

    def weights_of(scales: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        weights = reference.decode(codes, scales[..., None], offsets[..., None])
        return weights.transpose(0, 2, 1).reshape(-1, outputs)

    y, _ = product(x, weights_of(scales, offsets))
    _, rounding = product(x, weights_of(np.abs(scales), np.abs(offsets)))
    args = {
        "x": x,
        "words": reference.pack(codes, 4)[..., 0],
        "scales": scales,
        "offsets": offsets,
        "y": UNWRITTEN,
        "groups": groups,
    }
    budget = {"global_load_requests": 11 * groups}
    advice = (
        "it loads too often. Load a group's word, scale and offset once, and its 8"
        " inputs."
    )
    return Trial(
        1, outputs, args, {"y": y}, budget=budget, advice=advice, rounding=rounding
    )


LATE_SCALE = KernelExercise(
    name="late_scale",
    solution=_LATE,
    starter=_EARLY,
    hints=[
        "Multiply out `(code * scale + offset) * x`. What is the same for all eight?",
        "Keep two sums in the inner loop: of `code * x`, and of `x`.",
    ],
    inputs=Inputs(
        _late_trial,
        outputs=Size(1024),
        groups=Size(5000),
        x=Floats(),
        scales=Floats(),
        offsets=Floats(),
    ),
    budget_sizes=[{"outputs": 32, "groups": 5}],
)
