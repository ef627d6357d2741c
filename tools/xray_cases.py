"""Reads the launches that are written into the files of tests/xray/kernels.

A kernel stands under a comment that describes it and a comment that launches it:

    // Adds one to each element.
    // <<<4, 256>>>(floats(1000), 1000)
    __global__ void add_one(float* x, int n) {

A line that ends in `// FAULT race` is where the X-ray must report that kind of finding.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import minikernels as mk
from anycuda.source.scanner import without_comments
from minikernels.xray import Report

KERNELS = Path(__file__).parents[1] / "tests" / "xray" / "kernels"
_CASE = re.compile(
    r"^// (?P<summary>.*)\n"
    r"// <<<(?P<shape>.*)>>>\((?P<arguments>.*)\)(?P<remark>.*)\n"
    r"__global__ void (?P<name>\w+)(?s:.*?)^\}$",
    re.M,
)


@dataclass(frozen=True)
class Case:
    name: str
    summary: str
    faults: frozenset[tuple[str, int]]  # The kind of each finding, and its line.
    hangs: bool
    source: str
    shape: str
    arguments: str

    @property
    def job(self) -> str:
        """What a summary says before its colon."""
        return self.summary.partition(":")[0]

    def kernel(self) -> mk.Kernel:
        return mk.Kernel(self.source, self.name)

    def geometry(self) -> tuple[Any, Any, int]:
        grid, block, *rest = eval(self.shape)
        return grid, block, rest[0] if rest else 0

    def launch(self, empty: Any = mk.empty) -> tuple[Any, Any, list[Any], int]:
        """The arguments of `Kernel.xray`.

        `empty` makes the arrays that nothing has written.
        """
        rng = np.random.default_rng(0)

        def floats(size: int, dtype: str = "float32") -> np.ndarray:
            return rng.standard_normal(size).astype(dtype)

        def ints(size: int, below: int, dtype: str = "int32") -> np.ndarray:
            return rng.integers(below, size=size).astype(dtype)

        makers = {
            "floats": floats,
            "halves": lambda size: floats(size, "float16"),
            "ints": ints,
            "zeros": lambda size, dtype="float32": np.zeros(size, dtype),
            "empty": lambda size, dtype="float32": empty(size, dtype),
        }
        grid, block, shared_mem = self.geometry()
        return grid, block, eval(f"[{self.arguments}]", makers), shared_mem

    def xray(self) -> Report:
        with mk.use("cpu"):
            return self.kernel().xray(*self.launch())


def read(file: str) -> dict[str, Case]:
    text = source_of(file)
    cases = {}
    for match in _CASE.finditer(text):
        first_line = text.count("\n", 0, match.start()) + 1
        faults = set()
        for number, line in enumerate(match[0].split("\n"), first_line):
            for kind in re.findall(r"FAULT (\S+)", line):
                faults.add((kind, number))
        cases[match["name"]] = Case(
            name=match["name"],
            summary=match["summary"],
            faults=frozenset(faults),
            hangs="hangs" in match["remark"],
            source=_with_only(match["name"], text),
            shape=match["shape"],
            arguments=match["arguments"],
        )
    if len(cases) != text.count("__global__"):
        raise ValueError(f"{file} has a kernel with no launch above it")
    return cases


def _with_only(name: str, text: str) -> str:
    """The other kernels become blank lines: quicker to compile, and numbered alike."""

    def kept(match: re.Match[str]) -> str:
        return match[0] if match["name"] == name else "\n" * match[0].count("\n")

    return _CASE.sub(kept, text)


def source_of(file: str) -> str:
    return (KERNELS / file).read_text(encoding="utf-8")


def fingerprint(text: str) -> str:
    """A hash of a file's code and launches. Its layout and its prose do not count."""
    parts = [without_comments(text)]
    for match in _CASE.finditer(text):
        parts += [match["shape"], match["arguments"]]
    tokens = re.findall(r"\w+|\S", " ".join(parts))
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest()


def recording(file: str) -> dict[str, Any]:
    """What one of NVIDIA's tools said of the kernels in this .cu file."""
    return json.loads((KERNELS / file).with_suffix(".json").read_bytes())


def record(file: str, kernels: dict[str, Any], device: str, version: str) -> None:
    found = {
        "kernels": kernels,
        "device": device,
        "version": version,
        "source": {"file": file, "sha256": fingerprint(source_of(file))},
    }
    text = json.dumps(found, indent=1) + "\n"
    (KERNELS / file).with_suffix(".json").write_text(text, "utf-8", newline="\n")
