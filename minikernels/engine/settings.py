"""What each key of a `Config` means to the engine. Every value is checked here."""

import itertools
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from ..gemm import PRESETS, Preset
from ..gemm.tuned import pick
from ..runtime import Device, device, gpu_numbered, whole_number
from .config import Config, Value

SHARED_LOG = logging.getLogger("minikernels.engine")
TRACE = 5  # A level below DEBUG.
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
_log_numbers = itertools.count(1)


@dataclass(frozen=True)
class Settings:
    device_id: int | None  # The GPU that was asked for.
    device: Device
    memory_cap: int  # In bytes; 0 is no cap.
    dtype: str
    preset: Preset | None  # With none, the GEMM picks its own tile sizes.
    warmup: int
    iterations: int

    @classmethod
    def from_config(cls, config: Config, device_id: int | None) -> Self:
        if device_id is None:
            origin = config.where("CUDA_DEVICE")
            device_id = _count(config, "CUDA_DEVICE", least=0)
        else:
            origin = "device_id"
            device_id = whole_number(origin, device_id, 0)
        chosen = _device(device_id, origin)
        uses_tensor_cores = config.get_bool("ENABLE_TENSOR_CORES", False)
        dtype = "float16" if uses_tensor_cores else "float32"
        warmup = _count(config, "BENCHMARK_WARMUP_ITERS", least=0)
        return cls(
            device_id=device_id,
            device=chosen,
            memory_cap=2**20 * (_count(config, "MAX_GPU_MEMORY_MB", least=0) or 0),
            dtype=dtype,
            preset=_preset(config, dtype, chosen),
            warmup=5 if warmup is None else warmup,
            iterations=_count(config, "BENCHMARK_BENCH_ITERS", least=1) or 20,
        )


@contextmanager
def open_log(config: Config) -> Iterator[logging.Logger]:
    """A logger for one engine, as LOG_LEVEL and LOG_FILE describe it.

    With neither key it is the shared logger, which the application sets up.
    """
    level = _choice(config, "LOG_LEVEL", _LEVELS)
    file = config.parsed("LOG_FILE", os.path.expanduser)
    if level is None and file is None:
        yield SHARED_LOG
        return
    layout = "[%(levelname)s] %(message)s"
    layouts: dict[logging.Handler, str] = {logging.StreamHandler(sys.stderr): layout}
    if file is not None:
        try:
            to_file = logging.FileHandler(file, encoding="utf-8")
        except OSError as error:
            where = config.where("LOG_FILE")
            raise ValueError(f"{where} cannot be opened: {error}") from None
        layouts[to_file] = f"%(asctime)s {layout}"
    logging.addLevelName(TRACE, "TRACE")
    log = SHARED_LOG.getChild(str(next(_log_numbers)))
    log.setLevel(logging.INFO if level is None else level)
    for handler, layout in layouts.items():
        handler.setFormatter(logging.Formatter(layout))
        log.addHandler(handler)
    try:
        yield log
    finally:
        for handler in layouts:
            log.removeHandler(handler)
            handler.close()


def _device(device_id: int | None, origin: str) -> Device:
    """The device with this number. `origin` says where that came from, for an error."""
    if device_id is None or device().kind == "cpu":
        return device()
    try:
        return gpu_numbered(device_id)
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None


def _choice(config: Config, key: str, choices: Mapping[str, Value]) -> Value | None:
    """The choice that the key names, in any case, or None if the key is unset."""
    by_name = {name.lower(): choice for name, choice in choices.items()}
    expected = f"one of {', '.join(choices)}"
    return config.parsed(key, lambda text: by_name[text.lower()], None, expected)


def _count(config: Config, key: str, least: int) -> int | None:
    value = config.get_int(key)
    if value is not None and value < least:
        raise ValueError(f"{config.where(key)} must be {least} or more, not {value}")
    return value


def _preset(config: Config, dtype: str, chosen: Device) -> Preset | None:
    """The preset that GEMM_PRESET names, changed by any keys for single tile sizes."""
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
