"""The parts of CUDA that a device lacks, and how a compiler's error gives them away."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    """Device code whose headers are included only if a kernel uses it."""

    name: str
    headers: str  # A regular expression for its headers' names.
    use: str  # A regular expression for code that uses it.


LIBRARIES = (
    Library("CUB", r"cub/.*", r"\bcub\b|\bCUB_"),
    Library("libcu++", r"cuda/.*", r"\bcuda\b"),
    Library("cuRAND", r"curand_\w+\.h", r"\bcurand"),
    Library("CUTLASS", r"cut(?:e|lass)/.*", r"\bcut(?:e|lass)\b"),
    Library("4-bit and 6-bit floats", r"cuda_fp[46]\.h", r"\b__nv\w*fp[46]"),
    Library("memcpy_async", r"cooperative_groups/memcpy_async\.h", r"\bmemcpy_async"),
    Library("mbarrier", r"cuda_awbarrier\w*\.h", r"\b__mbarrier|\bawbarrier"),
)
# CUDA's names that the CPU device does not have. Left out are those such as y1 and
# norm, which are more often a variable that was never declared.
_NAMES = r"""
    curand\w* cudaTextureObject_t cudaSurfaceObject_t tex[123]D\w* surf[123]D\w*
    CUtensorMap\w* cudaGridDependencySynchronize cudaTriggerProgrammaticLaunchCompletion
    clock(64)? malloc free __cluster\w+ __mbarrier\w+ __barrier_sync\w* __nv_\w*e8m0\w*
    __nv_atomic\w+ __nv_bswap\d+ __is(Global|Shared|Constant|Local) __cvta_\w+ __fns
    __f(add|sub|mul|div|maf|rcp|sqrt)_r[zud] __fmaf_ieee_r. __fma_r.
    __d(add|sub|mul|div)_r. __d(rcp|sqrt)_r. __double2\w+ __u?(int|ll)2(float|double)_r.
    __hiloint2double __hcmadd __vi(add|b)?(max|min)\w+ erfc?invf? erfcxf? normcdfinvf?
    r?norm[34]df? r?normf [jy][01n]f cyl_bessel_\w+ i?logbf? nextafterf? rcbrtf?
    remquof? rhypotf? scalbl?nf? u?llm(ax|in) coalesced_(threads|group)
"""
_GROUPS = r"""
    coalesced_\w+ \w*cluster\w* memcpy_async wait(_prior)? (labeled|binary)_partition
    invoke_one\w* \w+_async block_tile_memory
"""


def _any_of(words: str) -> str:
    return "|".join(words.split())


# These are clang's words, so only the CPU device's errors fit them.
_UNKNOWN = re.compile(
    rf"(?:undeclared identifier|unknown type name|template named) '({_any_of(_NAMES)})'"
)
_NOT_IN_LIBRARY = re.compile(r"named '(\w+)' in namespace '((?:cub|cuda)(?:::\w+)*)'")
_NOT_IN_GROUPS = re.compile(
    rf"named '({_any_of(_GROUPS)})' in namespace 'cooperative_groups'"
)
_NOT_FOUND = re.compile(r"""'(.*)' file not found|open source file "(.*)\"""")
_OUR_OWN = re.compile(r"(?:unavailable|assertion failed).*\bCPU\b")
_TOO_NEW = re.compile(r"not supported on \.target|requires \.target")


def lacked(message: str) -> str | None:
    """What a compiler's error says is missing, or None if it is about a mistake."""
    if _OUR_OWN.search(message):
        return message
    if "kernel launch from __device__" in message:
        return _on_the_cpu("a launch from inside a kernel")
    if found := _NOT_IN_LIBRARY.search(message):
        return _on_the_cpu(f"{found[2]}::{found[1]}")
    if found := _UNKNOWN.search(message) or _NOT_IN_GROUPS.search(message):
        return _on_the_cpu(found[1])
    if found := _NOT_FOUND.search(message):
        for library in LIBRARIES:
            if re.fullmatch(library.headers, found[1] or ""):
                return _on_the_cpu(library.name)
            if re.fullmatch(library.headers, found[2] or ""):
                return f"it uses {library.name}, and NVRTC does not find {found[2]}."
    return None


def is_too_new(log: str) -> bool:
    """Whether NVIDIA's assembler says that an instruction needs another GPU."""
    return bool(_TOO_NEW.search(log))


def _on_the_cpu(name: str) -> str:
    return f"it uses {name}, which the CPU device and the X-ray lack. Run it on a GPU."
