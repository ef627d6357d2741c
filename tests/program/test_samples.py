"""Each sample prints what it printed on a GPU, built with nvcc.

tools/record_programs.py records that.
"""

import json
import os
import subprocess
import sys

import pytest

from tools.record_programs import RECORDING, SAMPLES, arguments_of, input_of

RECORDED = json.loads(RECORDING.read_bytes())["programs"]
# What a run says of a wrong sample: the line at fault, and some words.
SAID = {
    "wrong_assert.cu": (5, "assert"),
    "wrong_copies.cu": (11, "400 bytes"),
    "wrong_direction.cu": (9, "source is host memory"),
    "wrong_events.cu": (15, "event"),
    "wrong_free.cu": (14, "line 13"),
    "wrong_host_read.cu": (14, "cudaMemcpy"),
    "wrong_launch.cu": (13, "2048"),
    "wrong_null_pointer.cu": (4, "null"),
    "wrong_size.cu": (4, "line 10"),
}


def test_every_sample_is_recorded():
    names = sorted(sample.name for sample in SAMPLES.glob("*.cu"))
    assert list(RECORDED) == names, "run python -m tools.record_programs on a GPU"


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED)
def test_a_sample_prints_what_it_does_on_a_gpu(name, tmp_path):
    sample = SAMPLES / name
    command = [sys.executable, "-m", "anycuda.program", sample]
    done = subprocess.run(
        [*command, "--", *arguments_of(sample)],
        input=input_of(sample),
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(SAMPLES.parents[2])},
    )
    on_a_gpu = RECORDED[name]
    assert done.stdout.splitlines() == on_a_gpu["stdout"], done.stderr
    status = on_a_gpu["status"]
    if status < 0:  # A shell's status for a signal.
        status = 128 - status
    if name not in SAID:
        assert done.returncode == status, done.stderr
        assert "finding" not in done.stderr
        return
    line, words = SAID[name]
    said = [each for each in done.stderr.splitlines() if f"line {line}, " in each]
    assert any(words in each for each in said), done.stderr
    # A finding fails a run that a GPU lets pass.
    assert done.returncode == (status or int("finding" in done.stderr))
