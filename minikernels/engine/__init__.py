"""A small inference engine: linear layers, read from a file and run as fused GEMMs."""

from ..gemm import get_gemm_preset
from ..runtime import clear_cache, memory_usage
from .config import Config
from .inference import InferenceEngine
from .tensor import Tensor, add, add_bias, fused_linear_relu, matmul, relu, softmax
from .weights import create_random_weights

__all__ = [
    "Config",
    "InferenceEngine",
    "Tensor",
    "add",
    "add_bias",
    "clear_cache",
    "create_random_weights",
    "fused_linear_relu",
    "get_gemm_preset",
    "matmul",
    "memory_usage",
    "relu",
    "softmax",
]
