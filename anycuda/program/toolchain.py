"""Compiles a program's files with clang, for the host and for the device, and links.

The C and C++ libraries are zig's. It builds them from source on first use, and keeps
them in a cache of its own.
"""

import json
import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from .. import cache
from ..cpu import compiler, ptx
from ..cpu.compiler import Target
from ..drawing import counted
from ..errors import KernelError
from . import diagnostics, leniency
from .files import Files
from .memory import address_ranges

HERE = Path(__file__).parent
DEVICE_HEADERS = compiler.HERE / "include"
PROGRAM = "program.exe"

_BOTH_SIDES = """
    -x cuda --cuda-gpu-arch=sm_80 --cuda-feature=+ptx80 -nocudainc -nocudalib
    --cuda-path=none -Xclang -target-sdk-version=12.0 -include mk_program.h -DMK_CPU
    -std=gnu++17 -S -emit-llvm -fdiscard-value-names -fdebug-compilation-dir=.
    -fsigned-char -fno-finite-loops -fno-sized-deallocation -fno-strict-aliasing
    -fno-caret-diagnostics -fno-color-diagnostics -Wno-everything
    -D_LIBCPP_ENABLE_CXX17_REMOVED_RANDOM_SHUFFLE -D_LIBCPP_ENABLE_CXX17_REMOVED_BINDERS
    -D_LIBCPP_ENABLE_CXX17_REMOVED_UNARY_BINARY_FUNCTION
"""
_DEVICE = """
    --cuda-device-only -O0 -g -fno-threadsafe-statics -fno-math-errno
    -fno-strict-float-cast-overflow -ftrivial-auto-var-init=zero
"""
# The optimiser runs later, once host_code.py has seen each access. As with nvcc's
# default, the host fuses no multiply-add, and forgives a missing return.
_HOST = """
    --cuda-host-only -O1 -Xclang -disable-llvm-passes -gline-tables-only
    -ffp-contract=off -fno-strict-return -fwrapv -fno-delete-null-pointer-checks
"""
# Headers that hold nothing beyond what mk_program.h brings. Those of libraries are here
# since programs often include one and never use it.
_EMPTY_HEADERS = """
    cuda_runtime_api.h cuda_device_runtime_api.h device_launch_parameters.h
    device_functions.h device_atomic_functions.h device_types.h builtin_types.h
    host_defines.h math_functions.h vector_functions.h vector_types.h
    sm_20_atomic_functions.h sm_60_atomic_functions.h omp.h
    cublas.h cublas_v2.h cublasLt.h cudnn.h cufft.h curand.h curand_kernel.h cusparse.h
"""
_PROFILING_HEADERS = "cuda_profiler_api.h nvToolsExt.h nvtx3/nvToolsExt.h"
# The C library takes long only on Windows.
_SECONDS_BETWEEN_REPORTS = {"C": 15.0, "C++": 5.0}


class Compiler:
    """Compiles the files of one program, in one folder."""

    def __init__(self, files: Files, target: Target, build_dir: Path) -> None:
        self.files = files
        self.build_dir = build_dir
        self.has_ptx = any(map(ptx.KEYWORD.search, files.texts.values()))
        self.options: list[object] = [*_BOTH_SIDES.split(), *system_options(target)]
        _write_headers(build_dir / "headers")
        for folder in ("headers", HERE / "include", DEVICE_HEADERS, *files.folders):
            self.options += ["-I", folder]
        self.options += [f"-D{define}" for define in files.defines]
        # So __FILE__ is relative to the current folder.
        self.options.append(f"-fmacro-prefix-map={Path.cwd().resolve()}{os.sep}=")
        if target.cpu != "x86_64_v2":
            self.options.append("-DMK_HAS_FMA")

    def for_the_device(self, unit: int) -> str:
        extra = ["-include", "mk_ptx.h"] if self.has_ptx else []
        return self._compile(unit, f"device{unit}.ll", [*_DEVICE.split(), *extra])

    def for_the_host(self, unit: int) -> str:
        # Clang registers kernels only if there is a binary for them. Its bytes come to
        # __cudaRegisterFatBinary.
        binary = f"{unit}.fatbin"
        (self.build_dir / binary).write_text(f"{unit}\0")
        extra = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", binary]
        return self._compile(unit, f"host{unit}.ll", [*_HOST.split(), *extra])

    def _compile(self, unit: int, output: str, options: Sequence[str]) -> str:
        file = self.files.units[unit]
        texts = {
            path: ptx.for_clang(leniency.for_clang(text))
            for path, text in self.files.texts.items()
        }
        while True:
            arguments = [*self.options, *self._remapped(texts, output), *options]
            done = compiler.zig(self.build_dir, "clang", *arguments, file, "-o", output)
            if not done.returncode:
                return (self.build_dir / output).read_text(encoding="utf-8")
            # Only clang can tell which arrays have a variable's length.
            before = dict(texts)
            for place in diagnostics.variable_arrays(self.files, done.stderr):
                texts[place.file] = leniency.with_memset(texts[place.file], place.line)
            if texts == before:
                raise diagnostics.compile_error(self.files, file, done.stderr)

    def _remapped(self, texts: dict[str, str], output: str) -> list[str]:
        """Options that make clang read these texts, and know them by their paths."""
        options = []
        for number, (path, text) in enumerate(texts.items()):
            name = f"{output}.{number}.txt"
            (self.build_dir / name).write_bytes(text.encode())
            options += ["-Xclang", "-remap-file", "-Xclang", f"{path};{name}"]
        return options


def _write_headers(folder: Path) -> None:
    headers = dict.fromkeys(_EMPTY_HEADERS.split(), "")
    headers |= dict.fromkeys(_PROFILING_HEADERS.split(), '#include "mk_profiling.h"')
    # Programs compare the runtime's errors with the driver's word for success.
    headers["cuda.h"] = "#define CUDA_SUCCESS cudaSuccess"
    # The device's headers leave out __host__ __device__, which a cell does not need.
    for file in DEVICE_HEADERS.rglob("*"):
        name = file.relative_to(DEVICE_HEADERS).as_posix()
        if file.is_file() and (name == "mk_ptx.h" or not name.startswith("mk_")):
            lines = ["MK_DEVICE_CODE_BEGINS", f'#include "{file.as_posix()}"']
            headers[name] = "\n".join([*lines, "MK_DEVICE_CODE_ENDS"])
    for name, text in headers.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n", encoding="utf-8")


def system_options(target: Target) -> list[str]:
    """The target, headers and macros that `zig c++` would give clang.

    Zig itself does not compile CUDA.
    """

    def ask_zig(build_dir: Path) -> None:
        (build_dir / "empty.cpp").touch()
        done = _zig(build_dir, target, "c++", "-E", "-###", "empty.cpp")
        # Clang quotes as a shell does, and escapes a $ too.
        words = shlex.split(done.splitlines()[-1].replace("\\$", "$"))
        options = ["-nostdinc"]
        for option, value in pairwise(words):
            if option == "-triple":
                options += ["-target", value]
            elif option == "-isystem":
                options += [option, str(build_dir / value)]
            elif option == "-D" and value != "NDEBUG":
                options += [option, value]
        (build_dir / "options.json").write_text(json.dumps(options))

    # The headers' paths are those of this installation.
    key = ("system options", target, sys.prefix, fingerprint())
    entry_dir = cache.entry(key, ("options.json",), ask_zig)
    return json.loads((entry_dir / "options.json").read_bytes())


def fingerprint() -> str:
    """A checksum of every file of ours that decides what a program compiles to."""
    own = ["include", "native", "toolchain.py", "build.py", "memory.py"]
    own += ["host_code.py", "device_code.py", "leniency.py"]
    return compiler.toolchain() + cache.fingerprint(*(HERE / name for name in own))


def _zig(build_dir: Path, target: Target, tool: str, *arguments: object) -> str:
    """Runs `zig cc` or `zig c++`, and returns its messages."""
    options = ["-target", target.triple, "-mcpu=baseline", "-O2", "-s", "-w"]
    done = compiler.zig(
        build_dir, tool, *options, *arguments, zig_cache=cache.folder() / "zig"
    )
    if done.returncode:
        raise diagnostics.link_error(done.stderr)
    return done.stderr


def _object(build_dir: Path, output: str, *arguments: object) -> None:
    done = compiler.zig(build_dir, "clang", "-c", "-O1", "-w", *arguments, "-o", output)
    if done.returncode:
        raise KernelError(f"the host code could not be built:\n{done.stderr.strip()}")


def runtime(target: Target) -> Path:
    """The folder with runtime.o and new.o, which are built from native/."""

    def build(build_dir: Path) -> None:
        options = [*system_options(target), "-std=c++20", "-fno-exceptions"]
        options += ["-I", str(HERE / "include"), "-I", str(DEVICE_HEADERS)]
        _, shared = address_ranges(target)
        options.append(f"-DMK_SHARED_START={shared.start}ull")
        for name in ("runtime", "new"):
            _object(build_dir, f"{name}.o", *options, HERE / "native" / f"{name}.cpp")

    key = ("runtime", target, fingerprint())
    return cache.entry(key, ("runtime.o", "new.o"), build)


def assemble(build_dir: Path, target: Target, name: str, host_ir: str) -> str:
    """Compiles a file's host code, and returns the name of its object file."""
    (build_dir / f"{name}.ll").write_text(host_ir, encoding="utf-8")
    _object(build_dir, f"{name}.o", *system_options(target), "-g0", f"{name}.ll")
    return f"{name}.o"


def link(
    build_dir: Path, target: Target, objects: Sequence[object], needs_cpp: bool
) -> None:
    inputs = [*objects, runtime(target) / "runtime.o", "-o", PROGRAM]
    if "macos" in target.triple:  # Zig's linker crashes while it strips dead code.
        inputs.append("-Wl,--no-gc-sections")
    with _progress("C++" if needs_cpp else "C"):
        if needs_cpp:
            _zig(build_dir, target, "c++", *inputs)
            return
        inputs.append(runtime(target) / "new.o")
        if "linux" in target.triple:
            # Zig's helpers for rare arithmetic take seconds to build.
            try:
                _zig(build_dir, target, "cc", "-rtlib=none", *inputs)
                return
            except KernelError as error:
                if not re.search(r"\b__\w+", str(error)):
                    raise
        _zig(build_dir, target, "cc", *inputs)


@contextmanager
def _progress(language: str) -> Iterator[None]:
    """Says what is going on, if zig takes long over building a library."""
    is_done = threading.Event()

    def count() -> int:
        return len(list((cache.folder() / "zig").glob("o/*/*.o*")))

    def report(before: int) -> None:
        start = time.monotonic()
        heading = (
            f"Building the {language} library. This happens once, and can take a few"
            " minutes. If you stop it, it goes on from there next time.\n"
        )
        while not is_done.wait(_SECONDS_BETWEEN_REPORTS[language]):
            if built := count() - before:
                seconds = time.monotonic() - start
                text = f"{heading}  {counted(built, 'file')}, {seconds:.0f} s"
                print(text, file=sys.stderr, flush=True)
                heading = ""

    threading.Thread(target=report, args=[count()], daemon=True).start()
    try:
        yield
    finally:
        is_done.set()
