"""The plain kernels and those in tuned/, by name: `get("argmax")`."""

from pathlib import Path

from ..runtime import KernelFolder

get = KernelFolder(Path(__file__).parent).get
