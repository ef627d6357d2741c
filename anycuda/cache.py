"""Compiled kernels on disk.

Any number of processes can share the folder, and whatever is lost is built again.

An entry is the folder KEY/CHECKSUM, where the checksum is that of its files. So a
damaged entry is never taken for a good one, and two processes that write the same entry
write the same bytes.
"""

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
    """Stands for files and folders in a key, so an upgrade never reuses stale code."""
    files = []
    for path in paths:
        files += sorted(path.rglob("*.*")) if path.is_dir() else [path]
    return _checksum(files)


def stamp(file: str) -> tuple[int, int] | None:
    """Changes when a file does, and is cheap enough to look at before every launch.

    None if the file is gone.
    """
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def entry(key: object, files: tuple[str, ...], build: Callable[[Path], None]) -> Path:
    """The folder that holds `files` for `key`.

    On a miss, `build` writes them into the folder that it is given.
    """
    root = folder()
    shelf = root / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    try:
        for home in shelf.glob("*"):
            if _is_whole(home, files):
                return home
        root.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix="building-", dir=root))
        try:
            build(work)
            return _store(work, files, shelf)
        finally:
            shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise KernelError(
            f"cannot write the compile cache in {root} ({error.strerror}). Set"
            " MINIKERNELS_CACHE to a folder of yours."
        ) from error


def _checksum(files: list[Path]) -> str:
    contents = b"\0".join(file.read_bytes() for file in files)
    return hashlib.sha256(contents).hexdigest()[:16]


def _is_whole(home: Path, files: tuple[str, ...]) -> bool:
    try:
        return _checksum([home / name for name in files]) == home.name
    except OSError:
        return False


def _store(work: Path, files: tuple[str, ...], shelf: Path) -> Path:
    home = shelf / _checksum([work / name for name in files])
    home.mkdir(parents=True, exist_ok=True)
    for name in files:
        # A good file may be loaded already, and Windows does not let a loaded library
        # be replaced.
        stored = home / name
        if not stored.is_file() or stored.read_bytes() != (work / name).read_bytes():
            os.replace(work / name, stored)
    return home
