"""What a model asks of its operations for one token, and how long that would take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from minikernels import attention
from minikernels.drawing import BLUE, ORANGE, Picture
from minikernels.drawing.charts import WIDTH, legend
from minikernels.lm import OPERATIONS, LanguageModel
from minikernels.lm.batch import Layout
from minikernels.lm.kv_cache import KVCache
from minikernels.lm.runner import PAGE_SIZE
from minikernels.lm.tuned.steps import FusedSteps
from minikernels.runtime import (
    Device,
    Kernel,
    asarray,
    asnumpy,
    intercepted,
    library_of,
    use,
)
from minikernels.sampling import SamplingParams
from minikernels.workbook.judging.launches import estimates
from minikernels.workbook.projects import casts
from minikernels.workbook.projects.slots import projects_for

Function = Callable[..., Any]
Times = dict[str, float]  # Microseconds, by operation.

_H100 = Device("gpu", "H100", arch=90, multiprocessors=132, shared_memory=227 * 1024)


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
    names = set(OPERATIONS)
    if "int4_linear" not in projects_for(model):
        names.remove("int4_linear")
    with model.using(**{name: recording(name) for name in names}):
        tokens = model.stream(prompt, params, max_new_tokens=2)
    next(tokens)  # This step has read the prompt too.
    found.clear()
    list(tokens)
    return list(found.values())


def estimate(step: list[Calls], functions: Mapping[str, Function]) -> Times:
    """Each operation's microseconds on an H100, if these functions made the calls.

    The casts that the workbook adds around a project are counted apart.
    """
    times = dict.fromkeys((each.operation for each in step), 0.0)
    for each in step:
        with use("cpu"):
            args = [asarray(x) if library_of(x) else x for x in _on_host(each.args)]
        with estimates() as launches:
            functions[each.operation](*args)
        for launch, estimated in launches:
            name = "casts" if casts.is_cast(launch.kernel) else each.operation
            times[name] = times.get(name, 0) + each.count * estimated.microseconds
    return times


def estimate_ours(model: LanguageModel, step: list[Calls]) -> Times:
    """The same for our kernels, as an H100 would get them, in a Llama of 16 bits.

    A layer is then attention and four GEMVs. A GEMV's time goes to its matmul, so the
    operations that are fused into it have none.
    """
    tuned = {name: each.tuned for name, each in OPERATIONS.items()}
    tuned["attention"] = partial(attention.decode, kernel="tuned")
    unfused = []
    for each in step:
        is_head = any(x is model.network.head for x in each.args)
        if is_head or each.operation in ("embed", "attention", "sample"):
            unfused.append(each)
        elif each.operation == "rms_norm":
            unfused.append(replace(each, count=1))  # The one after the last layer.
    times = estimate(unfused, tuned)
    names = {each.operation for each in step}
    matmul = "int4_linear" if "int4_linear" in names else "linear"
    gemvs = model.shape.layers * _gemvs_of_a_layer(model)
    times[matmul] = times.get(matmul, 0) + gemvs
    return times


def _gemvs_of_a_layer(model: LanguageModel) -> float:
    """Their microseconds. They are only estimated, and never run."""
    times = []

    def estimate_launch(
        kernel: Kernel, grid: Any, block: Any, args: Any, *rest: int
    ) -> None:
        with use("cpu"):
            estimated = kernel.estimate(grid, block, _on_host(args), *rest)
        times.append(estimated.microseconds)

    network = model.network
    layer = network.layers[0]
    with network.call() as call:
        kv_cache = KVCache(model.shape, network.head, PAGE_SIZE)
        kv_cache.grow_to(1)
        layout = Layout(singles=1, tiles=0, table_width=1)
        batch = layout.batch_in(call.copy(np.zeros(layout.size, np.int32)))
        residual = call.copy(np.ones((1, model.shape.width), np.float32))
    ops = FusedSteps({})
    with intercepted(estimate_launch), use(_H100):
        q = ops.norm_and_qkv(
            residual,
            layer.input_norm,
            layer.qkv_proj,
            kv_cache.layers[0],
            batch,
            layer.rotary,
        )
        ops.project_and_add(q.reshape(1, -1), layer.o_proj, residual)
        x = ops.norm_and_swiglu(residual, layer.mlp_norm, layer.gate_up_proj)
        ops.project_and_add(x, layer.down_proj, residual)
    return sum(times)


def _on_host(args: Sequence[Any]) -> list[Any]:
    return [asnumpy(x) if library_of(x) else x for x in args]


def picture(yours: Times, ours: Times, name: str = "the stand-ins alone") -> Picture:
    """Two estimates of a step, side by side. `name` says what the second is of."""
    title = (
        f"A token on an H100, estimated: {sum(yours.values()):,.0f} µs with your"
        f" engine, and {sum(ours.values()):,.0f} µs with {name}."
    )
    rows = [
        (operation, yours[operation], ours.get(operation, 0))
        for operation in sorted(yours, key=yours.__getitem__, reverse=True)
    ]
    lines = [
        f"{operation}: {first:,.0f} µs against {second:,.0f} µs"
        for operation, first, second in rows
    ]
    drawn = Picture(WIDTH, 66 + 38 * len(rows), "\n".join([title, *lines]))
    drawn.text(4, 20, title, bold=True)
    legend(drawn, 110, 44, {"your engine": ORANGE, name: BLUE})
    longest = max(*yours.values(), *ours.values())
    for index, (operation, first, second) in enumerate(rows):
        top = 60 + 38 * index
        drawn.text(102, top + 19, operation, "end", mono=True)
        for y, time, colour in (top, first, ORANGE), (top + 15, second, BLUE):
            length = max(1, 570 * time / longest)
            drawn.box(110, y, length, 13, colour)
            drawn.text(116 + length, y + 11, f"{time:,.0f} µs", size=12)
    return drawn
