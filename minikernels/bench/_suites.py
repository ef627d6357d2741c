"""Finds the suites, and runs one."""

import datetime
import importlib
import pkgutil
import sys
from pathlib import Path

from ..runtime import device
from ._cases import compare
from ._results import Result, recorded

_MODULES = pkgutil.iter_modules([str(Path(__file__).parent)])
SUITES = tuple(sorted(each.name for each in _MODULES if not each.name.startswith("_")))


def run(suite: str) -> Result:
    """Times a suite on the GPU.

    With no GPU it returns the recorded figures, whose `recorded` is true.
    """
    if suite not in SUITES:
        raise ValueError(f"suite must be one of {', '.join(SUITES)}, not {suite!r}")
    if device().kind != "gpu":
        return recorded(suite)
    module = importlib.import_module(f"{__package__}.{suite}")
    rows = []
    for case in module.cases():
        print(f"{suite}: {case.name}", file=sys.stderr, flush=True)
        rows.append(compare(case))
    if hasattr(module, "review"):
        rows = module.review(rows)
    versions = _versions()
    if hasattr(module, "versions"):
        versions |= module.versions()
    today = str(datetime.date.today())
    command = f"minikernels bench {suite}"
    return Result(suite, device().name, today, command, versions, tuple(rows))


def _versions() -> dict[str, str]:
    import cupy

    from anycuda.gpu import nvrtc

    driver = cupy.cuda.runtime.driverGetVersion()
    return {
        "target": f"sm_{device().arch}",
        "driver API": f"{driver // 1000}.{driver % 1000 // 10}",
        "NVRTC": ".".join(map(str, nvrtc.version())),
        "CuPy": cupy.__version__,
    }
