"""What the tools that record Nsight Compute's figures share."""

import csv
import hashlib
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from anycuda.source.scanner import without_comments


def profile(
    metrics: Iterable[str], arguments: list[str], log_file: str | None = None
) -> list[dict[str, str]]:
    """The metrics of each launch, in order, and its "Kernel Name".

    `arguments` are ncu's other options, and then the program's command.
    """
    ncu = ["ncu", "--csv", "--print-units", "base", "--clock-control", "none"]
    ncu += ["--metrics", ",".join(metrics)]
    done = subprocess.run([*ncu, *arguments], capture_output=True, text=True)
    if log_file:
        Path(log_file).write_text(done.stdout + done.stderr, encoding="utf-8")
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    launches: dict[str, dict[str, str]] = {}
    lines = [line for line in done.stdout.splitlines() if line.startswith('"')]
    for row in csv.DictReader(lines):
        launch = launches.setdefault(row["ID"], {"Kernel Name": row["Kernel Name"]})
        launch[row["Metric Name"]] = row["Metric Value"].replace(",", "")
    return list(launches.values())


def hash_of(sources: Iterable[str]) -> str:
    """Layout and comments do not count."""
    tokens = re.findall(r"\w+|\S", without_comments("\n".join(sources)))
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest()
