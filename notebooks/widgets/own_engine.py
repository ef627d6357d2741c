"""Chapter 18: which is worth more, fewer launches or a better GEMV?"""

from anycuda.xray.gpus import gpu_named
from minikernels.drawing import BLUE, GREY, ORANGE, Picture
from minikernels.drawing.charts import WIDTH, legend
from minikernels.workbook.widgets import Choice, Slider, widget

# Each model's layers, and the weights that a token reads.
_MODELS = {
    "SmolLM2-135M": (30, 135e6),
    "Llama-3.2-1B": (16, 1.24e9),
    "Llama-3.1-8B": (32, 7.5e9),
}
_SHORTEST_KERNEL_US = 1.5


@widget(
    model=Choice(list(_MODELS)),
    kernels_a_layer=Slider(4, 12, 1, start=12),
    bandwidth_used=Choice([0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9], 0.5, slider=True),
    weight_bits=Choice([32, 16, 8, 4], 16),
)
def step_budget(
    model: str, kernels_a_layer: int, bandwidth_used: float, weight_bits: int
) -> Picture:
    """A decode step as two costs: a least time for each kernel, and the weights."""
    layers, weights = _MODELS[model]
    at_full_speed = weights * weight_bits / 8 / gpu_named("H100").dram_bytes
    kernels = layers * kernels_a_layer
    parts = {
        f"starting {kernels} kernels": (kernels * _SHORTEST_KERNEL_US, ORANGE),
        "reading the weights at full speed": (at_full_speed, BLUE),
        "reading them more slowly": (
            at_full_speed / bandwidth_used - at_full_speed,
            GREY,
        ),
    }
    total = sum(time for time, _ in parts.values())
    title = f"About {total:,.0f} µs a token on an H100, or {1e6 / total:,.0f} a second."
    shares = [f"{name}: {time / total:.0%}" for name, (time, _) in parts.items()]
    picture = Picture(WIDTH, 150, "\n".join([title, *shares]))
    picture.text(4, 20, title, size=15, bold=True)
    note = (
        f"A rough sum, at {_SHORTEST_KERNEL_US} µs a kernel. The bar is the whole step."
    )
    picture.text(4, 40, note, size=12)
    left = 4.0
    for time, colour in parts.values():
        length = (WIDTH - 8) * time / total
        picture.box(left, 56, length, 34, colour)
        if length > 30:
            picture.text(left + length / 2, 106, f"{time / total:.0%}", "middle")
        left += length
    legend(picture, 4, 136, {name: colour for name, (_, colour) in parts.items()})
    return picture
