"""Starts JupyterLab with the book's defaults and its extension.

Both are in the folder `jupyter`, which only this server is told about. So nothing is
installed, and the reader's other uses of Jupyter stay as they are.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ..book import FIRST_PAGE

JUPYTER = Path(__file__).parent / "jupyter"
_DEFAULTS = "labconfig/default_setting_overrides.json"


def search_paths() -> dict[str, str]:
    """Jupyter's variables, with the book's folder after the reader's own."""
    from jupyter_core.paths import jupyter_config_path

    config = _folders("JUPYTER_CONFIG_PATH")
    # This variable outranks the usual folders, so those with defaults must join it.
    usual = jupyter_config_path()
    for index, folder in enumerate(usual):
        if Path(folder, _DEFAULTS).exists() and index >= len(config):
            config = usual[: index + 1]
    return {
        "JUPYTER_CONFIG_PATH": os.pathsep.join([*config, str(JUPYTER)]),
        "JUPYTER_PATH": os.pathsep.join([*_folders("JUPYTER_PATH"), str(JUPYTER)]),
    }


def _folders(variable: str) -> list[str]:
    return [each for each in os.environ.get(variable, "").split(os.pathsep) if each]


def start(folder: Path, options: Sequence[str]) -> int:
    """Opens the book in `folder`. `options` are Jupyter's."""
    # Colab has one of these and works with it, so the package must allow them.
    if version("ipywidgets") in ("7.7.0", "7.7.1"):
        raise RuntimeError(
            "this version of ipywidgets shows no widgets in JupyterLab: run"
            f" {sys.executable} -m pip install --upgrade ipywidgets"
        )
    # Without -P, a reader's own random.py in the current folder would take the place of
    # Python's.
    command = [sys.executable, "-P", "-m", "jupyterlab"]
    command.append(f"--LabApp.default_url=/lab/tree/{FIRST_PAGE}")
    # The reader's own settings may name another.
    command += [f"--ServerApp.root_dir={folder}", *options]
    environment = os.environ | search_paths()
    # There, exec would hand the console back while Jupyter still runs.
    if os.name == "nt":
        return subprocess.call(command, env=environment)
    os.execve(sys.executable, command, environment)
