"""Compiles for a GPU with NVRTC, which needs no GPU itself.

CuPy's own compiler would flush denormals, unlike the CPU.
"""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from .. import cache
from ..errors import KernelError
from ..source import lenient
from ..source.scanner import without_comments
from ..source.unit import MAIN_FILE, SOURCE_FOLDER, SOURCE_TOOLS, Source, kernel_address
from ..source.variables import name_of

_HEADERS = ("prelude.h", "standard.h", "lenient.h", "cub_operators.h")
_WARNING = re.compile(r"^(.*?)\((\d+)\): warning(?: #[\w-]+)?: (.*)$", re.M)
_ERROR = re.compile(
    r"^(.*?)\((\d+)\): (?:catastrophic )?error(?: #[\w-]+)?: (.*)$", re.M
)
_VARIABLE = re.compile(
    r"^(?:\.\w+ )?\.(?:global|const) .*?\.[a-z]\d+ ([\w$]+)(.*)$", re.M
)
_FUNCTION = re.compile(
    r"^(?:\.\w+ )?\.(?:entry|func)\s+(?:\([^)]*\))?\s*([\w$]+)", re.M
)


@dataclass(frozen=True)
class Binary:
    """NVRTC's output. `kernels` and `variables` give the symbol for each name."""

    cubin: bytes
    ptx: bytes
    kernels: dict[str, str]
    variables: dict[str, str]
    used_variables: list[str]
    remarks: list[lenient.Remark]
    log: str = field(compare=False)


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise KernelError(f"NVRTC failed: {status.name}")
    return values[0] if len(values) == 1 else tuple(values)


def _output(program: Any, size_of: Any, get: Any) -> bytes:
    buffer = bytearray(_checked(size_of(program)))
    _checked(get(program, buffer))
    return bytes(buffer)


@functools.cache
def version() -> tuple[int, int]:
    return _checked(nvrtc.nvrtcVersion())


@functools.cache
def _include_options() -> list[str]:
    folders = [
        find_nvidia_header_directory(library) for library in ("cudart", "cccl", "nvcc")
    ]
    return [f"-I{folder}" for folder in dict.fromkeys(folders) if folder]


def compile_for(source: Source, arch: int, others: Sequence[str] = ()) -> Binary:
    """Machine code for one architecture, such as 90.

    It has the source's plain kernels, and the instances of templates that are named:
    the source's own, and the `others`.
    """
    # Only the "a" target has Hopper's own instructions.
    target = "sm_90a" if arch == 90 else f"sm_{arch}"
    tools = cache.fingerprint(Path(__file__), *SOURCE_TOOLS)
    files = "kernel.cubin", "kernel.ptx", "symbols.json", "remarks.json", "log.txt"
    names = [source.name, *others]

    def build(build_dir: Path) -> None:
        def remarks_on(unit: Source) -> list[lenient.Remark]:
            return lenient.compiled(
                functools.partial(_build, unit, names, target, build_dir)
            )

        remarks = source.compiled(remarks_on, others)
        (build_dir / "remarks.json").write_text(json.dumps(remarks))

    entry_dir = cache.entry((source, names, target, version(), tools), files, build)
    cubin, ptx, symbols, remarks, log = (
        (entry_dir / name).read_bytes() for name in files
    )
    kernels, variables, used = json.loads(symbols)
    return Binary(
        cubin, ptx, kernels, variables, used, json.loads(remarks), log.decode()
    )


def _check_target(target: str) -> None:
    known = _checked(nvrtc.nvrtcGetSupportedArchs())
    if int(target.removeprefix("sm_").removesuffix("a")) not in known:
        major, minor = version()
        raise KernelError(
            f"NVRTC {major}.{minor} compiles for sm_{min(known)} to sm_{max(known)}, "
            f"and not for {target}"
        )


def _program_of(source: Source) -> Any:
    headers = {
        name: (SOURCE_FOLDER / name).read_text(encoding="utf-8") for name in _HEADERS
    }
    headers |= source.header_units()
    texts = [text.encode() for text in headers.values()]
    names = [name.encode() for name in headers]
    unit = source.unit().encode()
    return _checked(
        nvrtc.nvrtcCreateProgram(unit, MAIN_FILE.encode(), len(headers), texts, names)
    )


def _messages(kind: re.Pattern[str], log: str) -> list[lenient.Remark]:
    return [(file, int(line), message) for file, line, message in kind.findall(log)]


def _variables_in(ptx: str, kernel: str) -> tuple[dict[str, str], list[str]]:
    """Each variable's symbol, and the names of those that a kernel may reach."""
    values = dict(_VARIABLE.findall(ptx))
    code = without_comments(_VARIABLE.sub("", ptx))
    _, *functions = _FUNCTION.split(code)
    texts = values | dict(zip(functions[::2], functions[1::2], strict=True))
    used = set()
    reached = {kernel}
    while reached:
        used |= reached
        words = re.findall(r"[\w$.%]+", " ".join(texts[each] for each in reached))
        reached = (texts.keys() & words) - used
    # The compiler's own are strings, and tables for the math library.
    own = [symbol for symbol in values if not symbol.startswith(("$", "__"))]
    names = {name_of(symbol): symbol for symbol in own}
    return names, [name for name, symbol in names.items() if symbol in used]


def _build(
    source: Source, names: list[str], target: str, build_dir: Path, switches: list[str]
) -> list[lenient.Remark]:
    _check_target(target)
    options = [
        f"--gpu-architecture={target}",
        "--std=c++17",
        "-default-device",
        "-lineinfo",
        "--ptxas-options=--verbose",  # For Kernel.inspect.
        *switches,
        *_include_options(),
    ]
    if version() >= (12, 9):  # What comes from NVRTC's own cache has no log.
        options.append("--no-cache")
    expressions = {name: kernel_address(name).encode() for name in names}
    program = _program_of(source)
    try:
        for expression in expressions.values():
            _checked(nvrtc.nvrtcAddNameExpression(program, expression))
        encoded = [option.encode() for option in options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        raw = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        log = raw.decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise source.compile_error(_messages(_ERROR, log), log)
        cubin = _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        ptx = _output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        kernels = {
            name: _checked(nvrtc.nvrtcGetLoweredName(program, expression)).decode()
            for name, expression in expressions.items()
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    (build_dir / "kernel.cubin").write_bytes(cubin)
    (build_dir / "kernel.ptx").write_bytes(ptx)
    (build_dir / "log.txt").write_bytes(log.encode())
    variables, used = _variables_in(ptx.decode(), kernels[source.name])
    (build_dir / "symbols.json").write_text(json.dumps([kernels, variables, used]))
    return lenient.remarks_among(source, _messages(_WARNING, log))
