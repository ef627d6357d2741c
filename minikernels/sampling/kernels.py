"""The sampling kernels, by name: `get("top_k")`, `get("temperature<half2>")`."""

from pathlib import Path

import numpy as np

from ..runtime import BFLOAT16, KernelFolder

get = KernelFolder(Path(__file__).parent).get

TYPES = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(BFLOAT16))
