"""Puts the errors of the compiler and the linker into a user's terms."""

import re

from ..errors import KernelError
from ..source.lacks import lacked
from .files import Files, Place, shown

_ERRORS_SHOWN = 5
_DIAGNOSTIC = re.compile(r"^(.*?):(\d+):\d+: (?:fatal )?(error|note): (.*)$", re.M)
# The name in an error about something that the compiler does not know.
_UNKNOWN = re.compile(
    r"(?:undeclared identifier|unknown type name|no template named) '(\w+)'"
    r"|'(.*)' file not found"
)
# By how their names and headers start.
_LIBRARIES = {
    "cublas": "cuBLAS",
    "cudnn": "cuDNN",
    "cufft": "cuFFT",
    "curand": "cuRAND",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "cutlass": "CUTLASS",
    "nccl": "NCCL",
    "omp_": "OpenMP",
    "thrust": "Thrust",
    "torch/": "PyTorch",
}
_CUDA_NAME = re.compile(r"cuda[A-Z_/]|cu[A-Z]|CU[a-z]|cub/|tex(ture$|[123]D)")
_UNDEFINED = re.compile(r"undefined symbol: (.*)")


def compile_error(files: Files, unit: str, log: str) -> KernelError:
    errors: list[tuple[Place, str]] = []
    for path, line, level, message in _DIAGNOSTIC.findall(log):
        file = files.named(path)
        place = Place(file, int(line)) if file else Place(unit, 0)
        if level == "error":
            errors.append((place, message))
        elif errors and not errors[-1][0].line:
            # An error inside a header of ours: blame the line that led there.
            errors[-1] = place, errors[-1][1]
    if not any(place.line for place, _ in errors):
        return KernelError(f"{shown(unit)} does not compile:\n{log.strip()}")
    for place, message in errors:
        if problem := lacked(message):
            return error_at(files, place, problem)
        if lacking := _lacking(message):
            return error_at(
                files,
                place,
                f"it uses {lacking}, which the CPU device lacks. If the name is spelled"
                " right, run this program on a GPU.",
            )
    lines = [f"{shown(unit)} does not compile."]
    for place, message in list(dict.fromkeys(errors))[:_ERRORS_SHOWN]:
        lines += [f"{files.where(place)}: {message}", files.quote(place)]
    if "file not found" in log:
        lines.append("Put the header beside the file, or name its folder with -I.")
    return KernelError("\n".join(filter(None, lines)), errors[0][0].line)


def variable_arrays(files: Files, log: str) -> list[Place]:
    """Where clang refuses to initialise an array whose length is a variable."""
    return [
        Place(file, int(line))
        for path, line, _, message in _DIAGNOSTIC.findall(log)
        if message.startswith("variable-sized object") and (file := files.named(path))
    ]


def error_at(files: Files, place: Place, problem: str) -> KernelError:
    text = f"{files.where(place)}: {problem}\n{files.quote(place)}"
    return KernelError(text.rstrip(), place.line)


def _lacking(message: str) -> str | None:
    """The library or the name of CUDA's that an error is about, if it is about one."""
    unknown = _UNKNOWN.search(message)
    if not unknown:
        return None
    name = unknown[1] or unknown[2]
    for start, library in _LIBRARIES.items():
        if name.lower().startswith(start):
            return f"{library} ({name})"
    # A course's own header may be called cuda_utils.h, and its macro cudaCheck.
    is_own = (name.endswith((".h", ".cuh")) and "/" not in name) or "Check" in name
    return name if _CUDA_NAME.match(name) and not is_own else None


def link_error(log: str) -> KernelError:
    missing = list(dict.fromkeys(_UNDEFINED.findall(log)))
    if not missing:
        return KernelError(f"the program could not be linked:\n{log.strip()}")
    names = ", ".join(missing).replace("__device_stub__", "")
    return KernelError(
        f"the program uses {names}, which none of its files defines. Name all of its"
        " files in the command."
    )
