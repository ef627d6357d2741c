"""The kernels in a folder's .cu files, by name."""

from functools import cached_property
from pathlib import Path

import numpy as np

from ..kernel import Kernel
from ..source.scanner import declarations
from ..source.signature import c_type


class KernelFolder:
    """Finds a kernel in the .cu files of a folder, or of the folders inside it.

    To register a kernel, put its file there. Each instance is made once, and compiled
    when it is first launched.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._kernels: dict[object, Kernel] = {}

    def get(
        self, name: str, *template: object, arch: int = 0, **defines: object
    ) -> Kernel:
        """The `__global__` function `name`, with these template arguments and macros.

        A NumPy dtype stands for its C++ type: `get("scale", np.dtype("float16"), 8)`
        is `get("scale<half, 8>")`.
        """
        key = (name, template, arch, tuple(defines.items()))
        if key not in self._kernels:
            file = self.file_of(name)
            if template:
                name += "<" + ", ".join(str(_in_cpp(each)) for each in template) + ">"
            macros = {macro: _in_cpp(value) for macro, value in defines.items()}
            kernel = Kernel.from_file(file, name, macros, arch=arch)
            self._kernels.setdefault(key, kernel)  # Another thread may have been first.
        return self._kernels[key]

    def file_of(self, name: str) -> Path:
        function = name.split("<")[0]
        if function not in self._files:
            names = ", ".join(self._files)
            raise ValueError(f"name must be one of {names}, not {name!r}")
        return self._files[function]

    @cached_property
    def _files(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for file in sorted(self.path.rglob("*.cu")):
            for kernel in declarations(file.read_text(encoding="utf-8")):
                if files.setdefault(kernel.name, file) != file:
                    raise ValueError(
                        f"{files[kernel.name]} and {file} both define {kernel.name}"
                    )
        return files


def _in_cpp(value: object) -> object:
    return c_type(value) if isinstance(value, np.dtype) else value
