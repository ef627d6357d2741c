"""run.py, with a stand-in for the environment's Python that records what it was asked to install."""

import importlib.util
import os
from pathlib import Path

import pytest


@pytest.mark.skipif(os.name == "nt", reason="the stand-in is a shell script")
def test_each_extra_is_installed_once_and_stdout_stays_clean(tmp_path, capfd):
    spec = importlib.util.spec_from_file_location("run", Path(__file__).parents[1] / "run.py")
    spec.loader.exec_module(run := importlib.util.module_from_spec(spec))
    run.ROOT, run.HOME, run.PYTHON = tmp_path, tmp_path, tmp_path / "python"
    run.PYTHON.write_text('#!/bin/sh\necho "pip was given $5"\n')
    run.PYTHON.chmod(0o755)

    def installed(*extras):
        for extra in extras:
            run.install(extra)
        printed = capfd.readouterr()
        assert not printed.out
        return [line.split()[-1] for line in printed.err.splitlines() if line.startswith("pip")]

    (tmp_path / "pyproject.toml").write_text("one")
    assert installed("dev", "", "dev", "cuda13") == [".[dev]", ".[cuda13]"]
    (tmp_path / "pyproject.toml").write_text("two")
    assert installed("", "", "dev") == [".", ".[dev]"]
