"""Times `minikernels run`, from the command to its end: python -m tools.time_programs

It starts with an empty cache, so each case pays for what the ones before did not build.
Each program checks its own result.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
CASES = [
    ("The first program, on an empty cache", "add.cu -- 1000"),
    ("The same again", "add.cu -- 1000"),
    ("Another program", "matmul.cu -- 64"),
    ("Adding 2^20 floats, under the X-ray", f"add.cu -- {2**20}"),
    ("Adding 2^24 floats, `--no-xray`", f"add.cu --no-xray -- {2**24}"),
    ("A tiled 1024³ matmul, `--no-xray`", "matmul.cu --no-xray -- 1024"),
]


def main() -> None:
    print("| Run | Seconds | CPU seconds |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:
        for name, words in CASES:
            start, before = time.perf_counter(), os.times()
            subprocess.run(
                [sys.executable, "-m", "minikernels", "run", *words.split()],
                cwd=PROGRAMS,
                env=os.environ | {"MINIKERNELS_CACHE": cache},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            seconds, after = time.perf_counter() - start, os.times()
            cpu = after.children_user - before.children_user
            cpu += after.children_system - before.children_system
            print(f"| {name} | {seconds:.1f} | {cpu:.1f} |", flush=True)


if __name__ == "__main__":
    main()
