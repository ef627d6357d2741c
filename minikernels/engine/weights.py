"""The Mini-Inference Engine's weights file, whose layout is in docs/engine.md."""

import math
import os
import secrets
import shutil
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..runtime import whole_number

FilePath = str | os.PathLike[str]

MAGIC = 0x4D494E49  # "MINI"
VERSION = 1
LINEAR = 0  # The only type of layer.
MAX_LAYERS = 1024
MAX_WEIGHTS = 2**28

# The magic number, the version, the layer count, and zeros.
_HEADER = struct.Struct("<3I20s")
# The type, the inputs, the outputs, and whether there is a bias.
_LAYER = struct.Struct("<4I")
_FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class Layer:
    """One linear layer, `x @ weights + bias`, as read-only arrays on the host."""

    weights: np.ndarray
    bias: np.ndarray | None

    def __post_init__(self) -> None:
        for array in self.arrays:
            # A change here would not reach the copy on the device.
            array.flags.writeable = False

    @property
    def arrays(self) -> list[np.ndarray]:
        """The weights, and the bias if there is one."""
        return [self.weights] if self.bias is None else [self.weights, self.bias]


def check_shapes(shapes: Sequence[tuple[int, ...]], first: int = 0) -> None:
    """Checks that layers of these (inputs, outputs) fit the limits and each other.

    `first` is the index of the first of them in the model.
    """
    count = first + len(shapes)
    if not 1 <= count <= MAX_LAYERS:
        raise ValueError(f"a model has from 1 to {MAX_LAYERS:,} layers, not {count:,}")
    given = None
    for index, (inputs, outputs) in enumerate(shapes, first):
        if min(inputs, outputs) < 1 or inputs * outputs > MAX_WEIGHTS:
            raise ValueError(
                f"layer {index} is {inputs:,} × {outputs:,}, and a layer has 1 to"
                f" {MAX_WEIGHTS:,} weights"
            )
        if given is not None and inputs != given:
            raise ValueError(
                f"layer {index} takes {inputs:,} inputs, but the one before gives"
                f" {given:,}"
            )
        given = outputs


def read(path: FilePath) -> list[Layer]:
    """Reads the layers of a weights file.

    Every header is checked against the file's length before any weight is read.
    """
    with Path(path).open("rb") as file:
        try:
            return [_read_layer(file, header) for header in _layer_headers(file)]
        except ValueError as error:
            raise ValueError(f"{path} cannot be loaded: {error}") from None


@dataclass(frozen=True)
class _LayerHeader:
    inputs: int
    outputs: int
    has_bias: bool
    weights_at: int  # An offset in the file.


def _read_layer(file: BinaryIO, header: _LayerHeader) -> Layer:
    file.seek(header.weights_at)
    weights = np.fromfile(file, _FLOAT, header.inputs * header.outputs)
    bias = None
    if header.has_bias:
        bias = np.fromfile(file, _FLOAT, header.outputs).reshape(header.outputs)
    return Layer(weights.reshape(header.inputs, header.outputs), bias)


def _layer_headers(file: BinaryIO) -> list[_LayerHeader]:
    """Reads and checks every header, and skips the weights."""
    length = os.fstat(file.fileno()).st_size

    def require(size: int, what: str) -> None:
        left = length - file.tell()
        if size > left:
            raise ValueError(
                f"it is cut short: {what} takes {size:,} bytes, and {left:,} are left"
            )

    require(_HEADER.size, "the header")
    magic, version, count, reserved = _HEADER.unpack(file.read(_HEADER.size))
    if magic != MAGIC:
        raise ValueError(
            f"it is not a weights file: its magic number is {magic:#010x}, not"
            f" {MAGIC:#010x}"
        )
    if version != VERSION:
        raise ValueError(
            f"it is of version {version}, and only version {VERSION} is known"
        )
    if any(reserved):
        raise ValueError(
            "the last 20 bytes of its header are reserved, and must be zero"
        )
    if count > MAX_LAYERS:
        raise ValueError(
            f"its header claims {count:,} layers, and the limit is {MAX_LAYERS:,}"
        )
    headers = []
    for index in range(count):
        require(_LAYER.size, f"the header of layer {index}")
        kind, inputs, outputs, has_bias = _LAYER.unpack(file.read(_LAYER.size))
        if kind != LINEAR:
            raise ValueError(
                f"layer {index} is of type {kind}, and only type {LINEAR} (linear) is"
                " known"
            )
        if has_bias > 1:
            raise ValueError(
                f"has_bias of layer {index} is {has_bias}, and must be 0 or 1"
            )
        headers.append(_LayerHeader(inputs, outputs, bool(has_bias), file.tell()))
        rows = inputs + 1 if has_bias else inputs
        size = rows * outputs * _FLOAT.itemsize
        require(size, f"layer {index} ({inputs:,} × {outputs:,})")
        file.seek(size, os.SEEK_CUR)
    check_shapes([(header.inputs, header.outputs) for header in headers])
    trailing = length - file.tell()
    if trailing:
        raise ValueError(f"it has trailing bytes: {trailing:,} after the last layer")
    return headers


def write(path: FilePath, layers: Sequence[Layer]) -> None:
    """Writes a weights file.

    It writes beside `path` and then renames, so a failure leaves an old file whole.
    """
    target = Path(path).resolve()
    # Renaming would put a file in the place of a device or a pipe.
    if target.exists() and not target.is_file():
        raise ValueError(
            f"path must name a file, and {os.fspath(path)!r} is a folder, a device or a"
            " pipe"
        )
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                # Renaming alone would replace a file that its owner has made read-only.
                target.open("r+b").close()
                shutil.copymode(target, draft)
            file.write(_HEADER.pack(MAGIC, VERSION, len(layers), b""))
            for layer in layers:
                has_bias = layer.bias is not None
                file.write(_LAYER.pack(LINEAR, *layer.weights.shape, has_bias))
                for array in layer.arrays:
                    file.write(np.ascontiguousarray(array, _FLOAT).data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def create_random_weights(
    path: FilePath,
    layer_dims: Sequence[tuple[int, int]],
    bias: bool = True,
    *,
    seed: int | None = None,
) -> None:
    """Writes a model whose layers have these (inputs, outputs).

    The biases are zero, and the weights normal with σ = sqrt(2 / (inputs + outputs)),
    which is Xavier initialisation.
    """
    try:
        shapes = [(inputs, outputs) for inputs, outputs in layer_dims]
    except (TypeError, ValueError):
        raise TypeError(
            "layer_dims must be a list of (inputs, outputs) pairs, not"
            f" {layer_dims!r:.60}"
        ) from None
    name = "each size in layer_dims"
    shapes = [
        (whole_number(name, inputs, 1), whole_number(name, outputs, 1))
        for inputs, outputs in shapes
    ]
    try:
        check_shapes(shapes)
    except ValueError as error:
        raise ValueError(f"layer_dims: {error}") from None
    if not isinstance(bias, Integral | np.bool_):
        raise TypeError(
            f"bias must be True or False, for all the layers, not {bias!r:.60}"
        )
    if seed is not None:
        seed = whole_number("seed", seed, 0)
    rng = np.random.default_rng(seed)
    layers = []
    for inputs, outputs in shapes:
        deviation = np.float32(math.sqrt(2 / (inputs + outputs)))
        weights = deviation * rng.standard_normal((inputs, outputs), np.float32)
        layers.append(Layer(weights, np.zeros(outputs, np.float32) if bias else None))
    write(path, layers)
