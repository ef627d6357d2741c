"""The projects, in the order of their chapters. Each module has one."""

# isort: off
from .add import ADD
from .sample import SAMPLE
from .penalties import PENALTIES
from .gemm import GEMM
from .linear import LINEAR
from .tiles import TILES
from .embed import EMBED
from .attention import ATTENTION
from .rms_norm import RMS_NORM
from .rope import ROPE
from .swiglu import SWIGLU

__all__ = [
    "ADD",
    "ATTENTION",
    "EMBED",
    "GEMM",
    "LINEAR",
    "PENALTIES",
    "RMS_NORM",
    "ROPE",
    "SAMPLE",
    "SWIGLU",
    "TILES",
]
