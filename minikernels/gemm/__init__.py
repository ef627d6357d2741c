"""GEMM: a ladder of kernels, from a thread for each output to Hopper's tensor cores."""

import ml_dtypes  # noqa: F401  # It teaches NumPy the name "bfloat16".

from .benchmark import GpuTimer, PerfStats, benchmark_kernel, random_init
from .kernels import KERNELS
from .launch import matmul
from .presets import PRESETS, Preset, get_gemm_preset
from .reference import compare_matrices, cpu_matmul

__all__ = [
    "KERNELS",
    "PRESETS",
    "GpuTimer",
    "PerfStats",
    "Preset",
    "benchmark_kernel",
    "compare_matrices",
    "cpu_matmul",
    "get_gemm_preset",
    "matmul",
    "random_init",
]
