"""The kept projects that `minikernels serve --projects FOLDER` runs on."""

from pathlib import Path

from ...lm import LanguageModel
from .. import exercises
from . import Functions, _yours, fixed_folder, overrides
from .kept_imports import FOLDER

_SCHEDULER_ARGUMENTS = {"planner": "my_scheduler", "verifier": "my_speculation"}


def functions_in(folder: Path, model: LanguageModel) -> Functions:
    """The overrides that suit a model, and any `planner` and `verifier`.

    `folder` holds the kept files, or is the book's folder around that one.
    """
    if (folder / FOLDER).is_dir():
        folder /= FOLDER
    before = fixed_folder.set(folder)
    try:
        functions = overrides(model)
        for argument, name in _SCHEDULER_ARGUMENTS.items():
            project = exercises.PROJECTS[name]
            if yours := _yours(project, project.function):
                functions[argument] = yours
    finally:
        fixed_folder.reset(before)
    if not functions:
        raise ValueError(
            f"{folder} has no kept project that {model.name} can use: pass one in a"
            " chapter, or leave out --projects"
        )
    return functions
