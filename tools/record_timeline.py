"""Records chapter 16's timelines of a layer: python -m tools.record_timeline [FILE]

It needs an H100 or an H200, and PyTorch for its profiler.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import torch

from minikernels.bench._models import DecodeStep, random_model
from minikernels.gemm.tuned import few_rows
from minikernels.lm import LanguageModel
from minikernels.runtime import Graph, device, synchronize
from minikernels.sampling import SamplingParams
from minikernels.workbook.book import NOTEBOOKS

FILE = NOTEBOOKS / "data" / "timeline.json"


def one_layer(model: LanguageModel, batch: int) -> list[tuple[str, float]]:
    """The kernels of a middle layer, and their microseconds.

    A kernel may start early and wait, so its time counts from the last one's end.
    """
    step = DecodeStep(model, batch, 200, SamplingParams(temperature=0))
    step.check()
    graph = Graph(step)
    graph()
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        graph()
        synchronize()
    ends = sorted(
        (event.time_range.end, _short(event.name))
        for event in profile.events()
        if event.device_type == torch.autograd.DeviceType.CUDA
    )
    norms = [index for index, (_, name) in enumerate(ends) if "rms_norm" in name]
    middle = model.shape.layers // 2
    first = norms[2 * middle]
    last = norms[2 * middle + 2]
    return [
        (ends[index][1], round(ends[index][0] - ends[index - 1][0], 1))
        for index in range(first, last)
    ]


def _short(signature: str) -> str:
    return signature.removeprefix("void ").split("(")[0].split("<")[0]


def main(file: Path) -> None:
    model = random_model("Llama-3.1-8B", "bfloat16")
    with mock.patch.object(few_rows, "sizes_for", return_value=None):
        timelines = {f"batch {batch}": one_layer(model, batch) for batch in (64, 8)}
    timelines["batch 8, fixed"] = one_layer(model, 8)
    recorded = {"card": device().name, "timelines": timelines}
    file.write_text(json.dumps(recorded) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else FILE)
