"""The workbook's own kernels."""

from functools import cache
from pathlib import Path

from ..runtime import Kernel


@cache
def get(name: str) -> Kernel:
    return Kernel.from_file(Path(__file__).with_name("lessons.cu"), name)


def instances() -> list[Kernel]:
    return [get(name) for name in ("sign", "read_global", "read_shared")]
