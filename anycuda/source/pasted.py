"""What is left out of a file that was written for nvcc: host code, and its headers.

Python makes the arrays and launches the kernels, and neither compiler has the host's
libraries. Every line keeps its number.
"""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from .lacks import LIBRARIES
from .scanner import (
    DIRECTIVE,
    INCLUDE,
    Item,
    blanked,
    items_of,
    macros_of,
    without_comments,
)

# Headers for host code, or whose device part Source.unit includes.
_HOST_HEADERS = """
    assert.h ctype.h errno.h fcntl.h float.h getopt.h inttypes.h limits.h math.h
    memory.h omp.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h sys/*
    time.h unistd.h
    cassert cctype cfloat cinttypes climits cmath cstddef cstdint cstdio cstdlib cstring
    ctime algorithm array bits/* chrono filesystem fstream functional iomanip iostream
    limits map memory numeric optional random set sstream stdexcept string thread tuple
    type_traits unordered_map utility vector
    cuda.h cuda_runtime.h cuda_runtime_api.h cuda_profiler_api.h device_functions.h
    device_launch_parameters.h math_constants.h math_functions.h vector_functions.h
    vector_types.h cublas*.h cudnn*.h curand.h nvtx3/* nvToolsExt.h
    helper_cuda.h helper_functions.h helper_image.h helper_string.h helper_timer.h
    ATen/* c10/* torch/* pybind11/* thrust/*
    cub/cub.cuh cub/device/* cub/util_allocator.cuh
"""
_CUDA_HEADER = re.compile(
    r"cuda_(?:[bft][fp]\d+|pipeline\w*)\.h|cuda/|cub/|mma\.h|cooperative_groups"
)
_HOST_CODE = re.compile(
    r"\bmain\s*\(|<<<|\bcuda(?:Malloc|Memcpy|Free|Error|Event|Stream|Device)"
    r"|\b(?:torch|at|thrust)::|\bstd::(?:vector|string|ostream|cout|chrono)\b"
)
_DEVICE_CODE = re.compile(r"\b__(?:global|device|constant|shared|managed)__\b")
_CUDA_NAMESPACES = {"std", "nvcuda", "wmma", "cooperative_groups", "cub", "cuda"}


def host_code(files: Mapping[str, str], also_used: str) -> dict[str, list[Item]]:
    """The declarations of each file that no device code needs.

    There are none unless there is a sign of host code, such as `main`.
    """
    codes = [without_comments(text) for text in files.values()]
    if not any(_HOST_CODE.search(INCLUDE.sub("", code)) for code in codes):
        return {name: [] for name in files}

    def verdict(expanded: str) -> bool | None:
        if _DEVICE_CODE.search(expanded):
            return True
        return False if _HOST_CODE.search(expanded) else None

    return _unneeded(files, also_used, verdict)


def only_needed(files: Mapping[str, str], used: str) -> dict[str, str]:
    """The files without their other kernels, and without what only those need."""
    left_out = _unneeded(files, used, lambda expanded: None)
    return {name: _without(files[name], items) for name, items in left_out.items()}


def _unneeded(
    files: Mapping[str, str], used: str, verdict: Callable[[str], bool | None]
) -> dict[str, list[Item]]:
    """The declarations of each file that the code `used` does not lead to.

    `verdict` sees each one with its macros, and may say that it is needed or is not.
    """
    everything = "\n".join(without_comments(text) for text in files.values())
    macros = macros_of(everything)
    namespaces = _CUDA_NAMESPACES | set(
        re.findall(r"namespace (\w+)\s*[{=]", everything)
    )
    left = {name: items_of(text) for name, text in files.items()}

    def is_needed(item: Item, used: str) -> bool:
        words = re.findall(r"\w+", item.code)
        expanded = " ".join([item.code, *(macros.get(word, "") for word in words)])
        if (said := verdict(expanded)) is not None:
            return said
        if words[:2] == ["using", "namespace"]:
            return words[-1] in namespaces
        if "operator" in item.names:
            return True
        # Device code may take a function's address, and a variable may share a name
        # with a function of the host's.
        is_for_host = item.is_function and not _DEVICE_CODE.search(expanded)
        call = r"\s*[(<]" if is_for_host else r"\b"
        return any(re.search(rf"\b{name}{call}", used) for name in item.names)

    unexpanded = dict(macros)
    while True:
        length = len(used)
        for name, items in left.items():
            needed = [item for item in items if is_needed(item, used)]
            left[name] = [item for item in items if item not in needed]
            used += "".join(f"\n{item.code}" for item in needed)
        for word in set(re.findall(r"\w+", used)) & unexpanded.keys():
            used += f"\n{unexpanded.pop(word)}"
        if len(used) == length:
            return left


def device_code(files: Mapping[str, str], also_used: str) -> dict[str, str]:
    """The files as the compilers get them. Each includes another by its name alone."""
    left_out = host_code(files, also_used)
    is_a_program = any(left_out.values())
    texts = {name: _without(files[name], items) for name, items in left_out.items()}
    code = INCLUDE.sub("", without_comments("\n".join([also_used, *texts.values()])))

    def plain(include: re.Match[str]) -> str:
        path = include[1]
        name = PurePosixPath(path).name
        is_quoted = include[0].endswith('"')
        if is_quoted and name in files:
            return f'#include "{name}"'
        if any(fnmatchcase(path, pattern) for pattern in _HOST_HEADERS.split()):
            return ""
        if name in files and not _CUDA_HEADER.match(path):
            return f'#include "{name}"'
        for library in LIBRARIES:
            if re.fullmatch(library.headers, path):
                return include[0] if re.search(library.use, code) else ""
        # A course's own helpers, such as "common.h", seldom come with the file.
        if is_a_program and not _CUDA_HEADER.match(path):
            return ""
        return include[0]

    return {name: INCLUDE.sub(plain, text) for name, text in texts.items()}


def _without(text: str, items: list[Item]) -> str:
    """Blanks the items but for their directives, since an #if may close elsewhere."""
    for item in items:
        pieces = DIRECTIVE.split(text[item.start : item.end])
        pieces[::2] = [blanked(piece) for piece in pieces[::2]]
        text = text[: item.start] + "".join(pieces) + text[item.end :]
    return text
