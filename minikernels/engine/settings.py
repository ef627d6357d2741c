"""What each key of a `Config` means to the engine.

Every value is checked here, before anything runs.
"""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ..gemm import PRESETS, Preset
from ..gemm.tuned import pick
from ..runtime import Device, device, gpu_numbered, whole_number
from .config import Config

TRACE = 5
_LEVELS = {
    "TRACE": TRACE,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "WARNING": logging.WARNING,
    "ERROR": logging.ERROR,
    "FATAL": logging.CRITICAL,
    "CRITICAL": logging.CRITICAL,
    "OFF": logging.CRITICAL + 1,
}
_TILE_KEYS = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "THREAD_M", "THREAD_N")


@dataclass(frozen=True)
class Settings:
    device_id: int | None
    device: Device
    memory_cap: int  # In bytes; 0 is no cap.
    dtype: str
    preset: Preset | None  # With none, the GEMM picks its own tile sizes.
    log_level: int | None
    log_file: str | None
    warmup: int
    iterations: int

    @classmethod
    def of(cls, config: Config, device_id: int | None = None) -> Self:
        if device_id is None:
            origin = config.where("CUDA_DEVICE")
            device_id = _count(config, "CUDA_DEVICE", least=0)
        else:
            origin = "device_id"
            device_id = whole_number(origin, device_id, 0)
        chosen = _device(device_id, origin)
        uses_tensor_cores = config.get_bool("ENABLE_TENSOR_CORES", False)
        dtype = "float16" if uses_tensor_cores else "float32"
        return cls(
            device_id=device_id,
            device=chosen,
            memory_cap=2**20 * _count(config, "MAX_GPU_MEMORY_MB", least=0, default=0),
            dtype=dtype,
            preset=_preset(config, dtype, chosen),
            log_level=_choice(config, "LOG_LEVEL", _LEVELS),
            log_file=config.parsed("LOG_FILE", os.path.expanduser),
            warmup=_count(config, "BENCHMARK_WARMUP_ITERS", least=0, default=5),
            iterations=_count(config, "BENCHMARK_BENCH_ITERS", least=1, default=20),
        )


def _device(device_id: int | None, origin: str) -> Device:
    """`origin` says where the number came from, for an error."""
    if device_id is None or device().kind == "cpu":
        return device()
    try:
        return gpu_numbered(device_id)
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None


def _choice(config: Config, key: str, choices: Mapping[str, object]) -> Any:
    """The choice that the key names, in any case, or None if the key is unset."""
    by_name = {name.lower(): choice for name, choice in choices.items()}
    expected = f"one of {', '.join(choices)}"
    return config.parsed(key, lambda text: by_name[text.lower()], None, expected)


def _count(config: Config, key: str, least: int, default: int | None = None) -> Any:
    value = config.get_int(key, default)
    if value is not None and value < least:
        raise ValueError(f"{config.where(key)} must be {least} or more, not {value}")
    return value


def _preset(config: Config, dtype: str, chosen: Device) -> Preset | None:
    named = _choice(config, "GEMM_PRESET", PRESETS)
    sizes = {}
    for key in _TILE_KEYS:
        size = _count(config, key, least=1)
        if size is not None:
            sizes[key.lower()] = size
    if not sizes:
        return named
    try:
        preset = replace(named or PRESETS["medium"], name="custom", **sizes)
        pick.auto(1, 1, dtype, preset, chosen)  # Raises if no kernel takes these sizes.
    except ValueError as error:
        raise ValueError(f"{', '.join(map(config.where, sizes))}: {error}") from None
    return preset
