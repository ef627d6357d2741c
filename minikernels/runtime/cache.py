"""Compiled kernels on disk. A file appears whole or not at all, so any number of processes can share the folder."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from .errors import KernelError


def folder() -> Path:
    if chosen := os.environ.get("MINIKERNELS_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("minikernels")


@cache
def fingerprint(*paths: Path) -> str:
    """Stands for the contents of files and folders in a key, so that an upgrade never reuses stale code."""
    files = [file for path in paths for file in (sorted(path.rglob("*.*")) if path.is_dir() else [path])]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


def entry(key: object, files: tuple[str, ...], build: Callable[[Path], None]) -> Path:
    """The folder that holds `files` for `key`. On a miss, `build` writes them into the folder that it is given."""
    root = folder()
    home = root / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    if all((home / name).is_file() for name in files):
        return home
    try:
        root.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix="building-", dir=root))
    except OSError as error:
        raise KernelError(
            f"cannot write the compile cache in {root} ({error.strerror}). Set MINIKERNELS_CACHE to a folder of yours."
        ) from error
    try:
        build(work)
        home.mkdir(exist_ok=True)
        for name in files:
            if not (home / name).exists():  # Another process may have got there first, and loaded it.
                os.replace(work / name, home / name)
    finally:
        shutil.rmtree(work, ignore_errors=True)
    return home
