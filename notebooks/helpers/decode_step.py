"""What a model asks of its operations for one token, and how long that would take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from anycuda.arrays import library_of
from minikernels.drawing import BLUE, ORANGE, Picture
from minikernels.drawing.charts import WIDTH, legend
from minikernels.lm import OPERATIONS, LanguageModel
from minikernels.runtime import asarray, asnumpy, use
from minikernels.sampling import SamplingParams
from minikernels.workbook.judging.launches import estimates

Function = Callable[..., Any]


@dataclass
class Calls:
    """The `count` calls of an operation whose arguments have the shapes of `args`."""

    operation: str
    args: tuple[Any, ...]
    count: int = 0


def calls(model: LanguageModel, prompt: str) -> list[Calls]:
    """Those of one decode step, soon after `prompt`."""
    found: dict[Any, Calls] = {}

    def recording(name: str) -> Function:
        def function(*args: Any) -> Any:
            shapes = tuple(getattr(each, "shape", None) for each in args)
            found.setdefault((name, shapes), Calls(name, args)).count += 1
            return OPERATIONS[name].tuned(*args)

        return function

    params = SamplingParams(temperature=0, min_length=1)
    with model.using(**{name: recording(name) for name in OPERATIONS}):
        tokens = model.stream(prompt, params, max_new_tokens=2)
    next(tokens)  # This step has read the prompt too.
    found.clear()
    list(tokens)
    return list(found.values())


def estimate(step: list[Calls], functions: Mapping[str, Function]) -> dict[str, float]:
    """Each operation's microseconds on an H100, if these functions made the calls."""
    times = dict.fromkeys((each.operation for each in step), 0.0)
    for each in step:
        on_host = [asnumpy(x) if library_of(x) else x for x in each.args]
        with use("cpu"):
            args = [asarray(x) if library_of(x) else x for x in on_host]
        with estimates() as launches:
            functions[each.operation](*args)
        for _, estimated in launches:
            times[each.operation] += each.count * estimated.microseconds
    return times


def picture(yours: Mapping[str, float], ours: Mapping[str, float]) -> Picture:
    """Two results of `estimate`, side by side."""
    title = (
        f"A token on an H100, estimated: {sum(yours.values()):,.0f} µs with your"
        f" engine, and {sum(ours.values()):,.0f} µs with the stand-ins alone."
    )
    names = sorted(yours, key=yours.__getitem__, reverse=True)
    lines = [
        f"{name}: {yours[name]:,.0f} µs against {ours[name]:,.0f} µs" for name in names
    ]
    drawn = Picture(WIDTH, 66 + 38 * len(names), "\n".join([title, *lines]))
    drawn.text(4, 20, title, bold=True)
    legend(drawn, 100, 44, {"your engine": ORANGE, "the stand-ins alone": BLUE})
    longest = max(*yours.values(), *ours.values())
    for index, name in enumerate(names):
        top = 60 + 38 * index
        drawn.text(92, top + 19, name, "end", mono=True)
        for y, time, colour in (top, yours[name], ORANGE), (top + 15, ours[name], BLUE):
            length = max(1, 580 * time / longest)
            drawn.box(100, y, length, 13, colour)
            drawn.text(106 + length, y + 11, f"{time:,.0f} µs", size=12)
    return drawn
