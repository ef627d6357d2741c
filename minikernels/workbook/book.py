"""Where the installed book is, and how its widgets and exercises are found."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the book inside the package, and a checkout has it beside the package.
NOTEBOOKS = PACKAGE / "notebooks"
if not NOTEBOOKS.is_dir():
    NOTEBOOKS = PACKAGE.parent / "notebooks"
FIRST_PAGE = "contents.ipynb"


def members(package: str, kind: type[Any]) -> dict[str, Any]:
    """The instances of `kind` in the package's public modules, by their `name`."""
    found: dict[str, Any] = {}
    for module in pkgutil.iter_modules(import_module(package).__path__):
        if module.name.startswith("_"):
            continue
        for value in vars(import_module(f"{package}.{module.name}")).values():
            if not isinstance(value, kind):
                continue
            if found.setdefault(value.name, value) is not value:
                raise ValueError(f"{package} has two things named {value.name!r}")
    return found
