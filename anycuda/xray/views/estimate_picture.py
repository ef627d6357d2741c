"""An estimate as a bar for each limit, beside the kernel's place on the roofline."""

import math

from ...drawing import BLUE, GREY, ORANGE, Picture
from ...drawing.charts import WIDTH, Axes, Scale

_BARS_LEFT = 150
_BARS_WIDTH = 170
_TOP = 66
_STEP = 28


def written_time(microseconds: float) -> str:
    """A time with its unit, to two figures, since an estimate has no more."""
    rounded = float(f"{microseconds:.2g}")
    if rounded >= 1e6:
        return f"{rounded / 1e6:,g} s"
    if rounded >= 1000:
        return f"{rounded / 1000:,g} ms"
    return f"{rounded:g} µs" if rounded >= 0.01 or not rounded else "under 0.01 µs"


def estimate_picture(
    heading: str,
    limits: dict[str, float],
    microseconds: float,
    work: tuple[float, float],
    peaks: tuple[float, float],
) -> Picture:
    """Draws the bars and the roofline.

    `work` is flops and DRAM bytes, and `peaks` the most of each in a microsecond.
    """
    parts = ", ".join(f"{name} {written_time(time)}" for name, time in limits.items())
    picture = Picture(WIDTH, 280, f"{heading}\nEach by itself: {parts}.")
    first, _, rest = heading.partition(". ")
    picture.text(8, 18, first, bold=True)
    picture.text(8, 272, rest, size=12)
    picture.text(8, _TOP - 12, "The time that each would take by itself", size=12)
    longest = max(limits.values())
    for row, (name, time) in enumerate(limits.items()):
        y = _TOP + _STEP * row
        width = _BARS_WIDTH * time / longest
        picture.text(_BARS_LEFT - 8, y + 14, name, "end", size=12)
        picture.box(_BARS_LEFT, y, width, 20, ORANGE if time == longest else BLUE)
        picture.text(_BARS_LEFT + width + 6, y + 14, written_time(time), size=12)
    _draw_roofline(picture, microseconds, work, peaks)
    return picture


def _powers_of_ten(low: float, high: float) -> list[float]:
    first = math.floor(math.log10(low))
    last = math.ceil(math.log10(high))
    step = 1 if last - first <= 6 else 2
    return [10.0**power for power in range(first, last + step, step)]


def _draw_roofline(
    picture: Picture,
    microseconds: float,
    work: tuple[float, float],
    peaks: tuple[float, float],
) -> None:
    flops, dram_bytes = work
    if not flops or not dram_bytes:
        lacks = "arithmetic on floats" if dram_bytes else "global memory"
        picture.text(600, 140, f"With no {lacks},", "middle", size=12)
        picture.text(600, 158, "it has no place on the roofline.", "middle", size=12)
        return
    peak_tflops, peak_terabytes = (peak / 1e6 for peak in peaks)
    intensity = flops / dram_bytes
    tflops = flops / microseconds / 1e6
    ridge = peak_tflops / peak_terabytes
    xs = _powers_of_ten(min(intensity, 0.1), max(intensity, 3 * ridge))
    ys = _powers_of_ten(min(tflops, xs[0] * peak_terabytes), peak_tflops)
    across = Scale("FLOPs for each byte of DRAM", xs, log=True)
    up = Scale("TFLOP/s, under the roofline", ys, log=True)
    axes = Axes(picture, (480, _TOP, 270, 160), across, up)
    roof = [xs[0] * peak_terabytes, peak_tflops, peak_tflops]
    axes.line([xs[0], ridge, xs[-1]], roof, GREY)
    axes.dot(intensity, tflops, ORANGE)
