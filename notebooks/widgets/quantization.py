"""Chapter 15: number formats, and real weights on a grid of codes."""

import ml_dtypes
import numpy as np

from minikernels import quant
from minikernels.drawing import BLUE, GREY, ORANGE, RED, Picture
from minikernels.drawing.charts import WIDTH, Axes, Scale, legend
from minikernels.quant import reference
from minikernels.workbook import smollm2
from minikernels.workbook.widgets import Choice, Slider, Toggle, widget


def _floats(kind: type) -> np.ndarray:
    """Every number of a float type from 0 up, found by counting through its bits."""
    largest: np.ndarray = np.array(ml_dtypes.finfo(kind).max, kind)
    unsigned = f"u{largest.itemsize}"
    return (
        np.arange(int(largest.view(unsigned)) + 1, dtype=unsigned)
        .view(kind)
        .astype(float)
    )


@widget(value=Slider(0.02, 1.0, 0.02, start=0.7))
def number_formats(value: float) -> Picture:
    """What each format can hold from 0 to 1. The small ones are scaled to end at 1."""
    fp8, fp4 = map(_floats, (ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn))
    formats = {
        "float16": _floats(np.float16),
        "bfloat16": _floats(ml_dtypes.bfloat16),
        "int8": np.arange(128) / 127,
        "FP8 (E4M3)": fp8 / fp8[-1],
        "int4": np.arange(8) / 7,
        "FP4 (E2M1)": fp4 / fp4[-1],
    }
    gaps = {}
    for name, numbers in formats.items():
        above = numbers.searchsorted(value)
        gaps[name] = numbers[above] - numbers[above - 1]
    summary = (
        f"Near {value:.2f}, int8's numbers are {gaps['int8']:.2g} apart, and FP8's"
        f" {gaps['FP8 (E4M3)']:.2g}."
    )
    picture = Picture(WIDTH, 300, summary)
    picture.text(8, 16, summary, bold=True)
    picture.text(772, 42, "gap there", "end", size=12)
    for row, (name, numbers) in enumerate(formats.items()):
        top = 52 + 34 * row
        picture.text(88, top + 15, name, "end", size=12)
        picture.text(772, top + 15, f"{gaps[name]:.2g}", "end", size=12)
        pixels = np.unique((600 * numbers[numbers <= 1]).round())
        for run in np.split(pixels, np.flatnonzero(np.diff(pixels) > 1) + 1):
            picture.box(96 + run[0], top, len(run), 20, BLUE)
    picture.line([(96 + 600 * value, 44), (96 + 600 * value, 250)], ORANGE, width=2)
    for tick in (0, 0.25, 0.5, 0.75, 1):
        picture.text(96 + 600 * tick, 266, f"{tick:g}", "middle", size=11)
    picture.text(
        396, 286, "a weight's size, over the largest in its group", "middle", size=12
    )
    return picture


@widget(
    bits=Choice([2, 3, 4, 8], start=4, slider=True),
    group_size=Choice([16, 32, 64, 192], start=64, slider=True),
    output=Slider(0, 15, 1, start=0),
)
def quantized_weights(bits: int, group_size: int, output: int) -> Picture:
    """192 real weights of one output, and the values that their codes can mean."""
    weight, _ = smollm2.layer()
    groups = weight[:192, output].astype(float).reshape(-1, group_size)
    scale, offset = reference.full_range(groups, bits)
    codes = reference.encode(groups, scale, offset, bits)
    rounded = reference.decode(codes, scale, offset)
    error = np.linalg.norm(rounded - groups) / np.linalg.norm(groups)
    summary = (
        f"The weights are off by {error:.1%}, and take {bits + 32 / group_size:.3g}"
        " bits each with their scales and offsets."
    )
    picture = Picture(WIDTH, 370, summary)
    picture.text(8, 16, summary, bold=True)
    legend(picture, 300, 44, {"a weight": BLUE, "its error": RED, "the codes": GREY})
    limit = np.ceil(10 * abs(groups).max()) / 10
    across = Scale("input", [0, 64, 128, 192])
    axes = Axes(picture, (60, 56, 700, 270), across, Scale("weight", [-limit, limit]))
    for index in range(len(groups)):
        left, right = axes.x(index * group_size), axes.x((index + 1) * group_size)
        levels = offset[index] + scale[index] * np.arange(2**bits)
        for y in np.unique([round(axes.y(level)) for level in levels]):
            picture.box(left + 1, y, right - left - 2, 1, GREY, opacity=0.4)
    for index, (old, new) in enumerate(zip(groups.flat, rounded.flat, strict=True)):
        x = axes.x(index + 0.5)
        picture.line([(x, axes.y(old)), (x, axes.y(new))], RED, width=2)
        picture.dot(x, axes.y(old), BLUE, 2)
    return picture


@widget(by_importance=Toggle(), group_size=Choice([32, 64, 128], start=64, slider=True))
def outliers(by_importance: bool, group_size: int) -> Picture:
    """How large each input of a real layer is, and the error it causes at 4 bits."""
    weight, mean_squares = smollm2.layer()
    importance = mean_squares if by_importance else None
    rounded = quant.quantize(weight, 4, group_size, importance=importance).dequantize()
    errors = mean_squares * ((rounded - weight).astype(float) ** 2).mean(axis=1)
    largest = np.argsort(mean_squares)[-3:]
    summary = (
        f"An output's squared error is {errors.sum():.2g}. The 3 largest of 576 inputs"
        f" cause {errors[largest].sum() / errors.sum():.0%} of it."
    )
    picture = Picture(WIDTH, 380, summary)
    picture.text(8, 16, summary, bold=True)
    plots = (
        (56, Scale("the input's root mean square", [0, 2.5, 5]), np.sqrt(mean_squares)),
        (226, Scale("the squared error that it causes", [0, 0.005, 0.01]), errors),
    )
    for top, up, values in plots:
        axes = Axes(
            picture, (60, top, 690, 110), Scale("input", [0, 192, 384, 576]), up
        )
        axes.line(range(576), values, BLUE)
        for index in largest:
            axes.dot(index, values[index], ORANGE)
    return picture
