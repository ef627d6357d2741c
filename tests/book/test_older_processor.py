"""No stored output may hang on the host's processor, BLAS or math library."""

import platform
import subprocess
import sys

import pytest

from minikernels.workbook.copies import handout
from tools import older_processor

pytestmark = pytest.mark.skipif(
    platform.system() != "Linux" or platform.machine() != "x86_64",
    reason="the settings are for x86-64 Linux",
)
# These run both models. The later chapters would take as long again.
CHAPTERS = sorted(handout.NOTEBOOKS.glob("[0-9]*.ipynb"))[:15]

TRIALS = """
import hashlib, numpy as np
from minikernels.workbook import exercises
for name, exercise in exercises.ALL.items():
    if isinstance(exercise, exercises.KernelExercise):
        trials = list(exercise.trials(np.random.default_rng(0)))
        if exercise.inputs:
            trials += map(exercise.inputs.made, exercise.inputs.choices())
        for trial in trials:
            digest = hashlib.sha256()
            for value in trial.args.values():
                if isinstance(value, np.ndarray):
                    digest.update(value.tobytes())
            print(name, digest.hexdigest())
"""


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=environment or None,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_settings_take_effect():
    code = "from anycuda.cpu import compiler; print(compiler.host().cpu)"
    assert python("-c", code, **older_processor.environment()) == "x86_64_v2\n"


@pytest.mark.slow
def test_every_trial_has_the_same_numbers():
    assert python("-c", TRIALS, **older_processor.environment()) == python("-c", TRIALS)


@pytest.mark.slow
@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_gives_its_stored_outputs(path):
    assert " passed" in python(
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        str(path),
        **older_processor.environment(),
    )
