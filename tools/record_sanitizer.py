"""Runs compute-sanitizer's four tools on the kernels of tests/xray/kernels/faulty.cu.

    python -m tools.record_sanitizer [LOG]

Writes faulty.json beside them. Needs a GPU, and leaves out the kernels that would hang
it. LOG gets all that the tools printed.
"""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .launch_xray_cases import command
from .xray_cases import read, record

FILE = "faulty.cu"
TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
_SHARDS = 4
_TIMEOUT_SECONDS = 30
_ENDED = re.compile(r"(?:finished|failed): (\w+)")


def watch(tool: str, names: list[str]) -> str:
    """The log of one tool on these kernels.

    A kernel that fails ends its process, so the rest get a new one.
    """
    limit = ["timeout", "--kill-after", "2", str(_TIMEOUT_SECONDS)]
    options = ["--tool", tool, "--print-limit", "0", "--show-backtrace", "device"]
    if tool == "memcheck":
        options += ["--report-api-errors", "no"]
    log = ""
    while names:
        run = [*limit, "compute-sanitizer", *options, *command(FILE, names)]
        printed = subprocess.run(
            run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout
        log += printed
        ended = _ENDED.findall(printed)
        if not ended:
            break
        names = names[len(ended) :]
    return log


def verdicts(logs: dict[str, str], names: list[str]) -> dict[str, list[str]]:
    """For each kernel, the tools whose reports name it."""
    found: dict[str, list[str]] = {name: [] for name in names}
    for tool, log in logs.items():
        ended = _ENDED.findall(log)
        missing = [name for name in names if name not in ended]
        if missing:
            sys.exit(f"{tool} did not run {', '.join(missing)}:\n{log[-2000:]}")
        for name in names:
            if re.search(rf"^=====.*\b{name}\(", log, re.M):
                found[name].append(tool)
    return found


def main(log_file: str | None = None) -> None:
    names = [name for name, case in read(FILE).items() if not case.hangs]
    shards = [names[first::_SHARDS] for first in range(_SHARDS)]
    jobs = {}
    with ThreadPoolExecutor(len(TOOLS) * _SHARDS) as pool:
        for tool in TOOLS:
            jobs[tool] = [pool.submit(watch, tool, shard) for shard in shards]
    logs = {tool: "".join(job.result() for job in jobs[tool]) for tool in TOOLS}
    if log_file:
        text = "".join(f"# {tool}\n{log}" for tool, log in logs.items())
        Path(log_file).write_text(text, encoding="utf-8")
    about = subprocess.check_output(["compute-sanitizer", "--version"], text=True)
    record(
        FILE,
        verdicts(logs, names),
        device=re.findall(r"device: (.*)", logs["memcheck"])[0],
        version=re.findall(r"Version (\S+)", about)[0],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
