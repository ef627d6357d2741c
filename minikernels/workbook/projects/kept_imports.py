"""Lets an answer import a kept project: `from projects.my_gemm import my_gemm`.

Python's own import would depend on the current folder, and would go on giving a module
after its project had been kept again.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from .. import exercises
from ..exercises import Exercise, Verdict
from . import kept

FOLDER = "projects"


class KeptImports(MetaPathFinder, Loader):
    """Imports the files of `folder` as the package `projects`.

    `answers` are a notebook's cells, which stand in for files that are not there.
    `used` says where each module that was imported came from.
    """

    def __init__(self, folder: Path, answers: Mapping[str, str] | None = None) -> None:
        self.used: list[str] = []
        self._folder = folder
        self._answers = answers or {}
        self._being_judged = ""

    def check(self, task: Exercise, source: str) -> Verdict:
        """Judges an answer, which may import the kept projects as they are now."""
        if task.language == "python":
            self.install()
        self._being_judged = task.name
        try:
            return task.check(source)
        finally:
            self._being_judged = ""

    def install(self) -> None:
        """Takes the place of any other, and forgets the projects imported so far.

        It stays installed, since a function may import when it is called.
        """
        others = [each for each in sys.meta_path if not isinstance(each, KeptImports)]
        sys.meta_path[:] = [self, *others]
        projects = exercises.PROJECTS
        for name in list(sys.modules):
            if name.partition(".")[0] == FOLDER or name in projects:
                del sys.modules[name]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == FOLDER:
            spec = ModuleSpec(name, self, origin=str(self._folder / "__init__.py"))
            spec.submodule_search_locations = [str(self._folder)]
            return spec
        package, _, stem = name.partition(".")
        if package != FOLDER or "." in stem:
            return None
        if stem == self._being_judged:
            raise ImportError(
                f"the answer to {stem} cannot import {name}, since it would replace"
                " that file. Paste in what you need"
            )
        file = self._folder / f"{stem}.py"
        is_project = stem in exercises.PROJECTS
        if file.exists() or (is_project and stem in self._answers):
            spec = ModuleSpec(name, self, origin=str(file))
            spec.has_location = True
            return spec
        if is_project:
            raise ModuleNotFoundError(
                f"{stem} has not been kept: there is no {file}", name=name
            )
        return None

    def exec_module(self, module: ModuleType) -> None:
        _, _, stem = module.__name__.partition(".")
        file = self._folder / f"{stem or '__init__'}.py"
        project = exercises.PROJECTS.get(stem)
        if found := kept.load(file):
            source = kept.finished(project, found.source) if project else found.source
            self.used.append(str(file))
        elif project:
            source = kept.body_of(project, self._answers[stem])
            self.used.append(f"the notebook's {stem}")
        else:  # The package needs no __init__.py.
            return
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
