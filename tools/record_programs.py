"""Stores what the programs in tests/program/samples print on a GPU, built with nvcc.

python -m tools.record_programs [FILE]

The tests hold `minikernels run` to these outputs, so run this on a GPU after changing
a sample. A sample may start with `// arguments: ...` and `// input: ...` lines.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "tests" / "program" / "samples"
RECORDING = SAMPLES.with_name("recorded.json")


def _setting(sample: Path, name: str) -> str:
    found = re.search(rf"^// {name}: (.*\n)", sample.read_text(encoding="utf-8"), re.M)
    return found[1] if found else ""


def arguments_of(sample: Path) -> list[str]:
    return shlex.split(_setting(sample, "arguments"))


def input_of(sample: Path) -> str:
    return _setting(sample, "input")


def record(sample: Path) -> dict[str, object]:
    """The sample's exit status, which is negative for a signal, and its lines."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, sample.stem)
        subprocess.run(["nvcc", "-arch=native", "-o", program, sample], check=True)
        done = subprocess.run(
            [program, *arguments_of(sample)],
            input=input_of(sample),
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
        )
    print(f"{sample.name}: status {done.returncode}", flush=True)
    return {"status": done.returncode, "stdout": done.stdout.splitlines()}


def _last_line(*command: str) -> str:
    return subprocess.check_output(command, text=True).splitlines()[-1]


if __name__ == "__main__":
    samples = sorted(SAMPLES.glob("*.cu"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(record, samples))
    recording = {
        "card": _last_line("nvidia-smi", "--query-gpu=name", "--format=csv"),
        "nvcc": _last_line("nvcc", "--version"),
        "programs": dict(zip((each.name for each in samples), results, strict=True)),
    }
    file = Path(sys.argv[1]) if sys.argv[1:] else RECORDING
    file.write_text(json.dumps(recording, indent=1) + "\n", encoding="utf-8")
