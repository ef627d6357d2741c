"""The sampling kernels, by name: `get("top_k")`, `get("temperature<half2>")`."""

from pathlib import Path

import numpy as np

from ..runtime import BFLOAT16, KernelFolder

FOLDER = KernelFolder(Path(__file__).parent)
get = FOLDER.get

TYPES = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(BFLOAT16))
CHUNKS = (1024, 8192)  # How many tokens a block of the tuned sampler can take.
