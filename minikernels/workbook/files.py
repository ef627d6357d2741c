"""Writes and compares a reader's files, so that none of their work is lost."""

import hashlib
import os
import shutil
import uuid
from pathlib import Path


def replace_file(path: Path, text: str) -> None:
    """Writes a whole file or nothing. A file that was there keeps its permissions."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("x", encoding="utf-8") as file:
            if path.exists():  # Before the text goes in, which may be private.
                shutil.copymode(path, partial)
            file.write(text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def first_free(folder: Path, stem: str, suffix: str = "") -> Path:
    """The first path in the folder that is not taken, with a number after `stem`."""
    number = 1
    while os.path.lexists(path := folder / f"{stem}{number}{suffix}"):
        number += 1
    return path


def text_hash(text: str, digits: int) -> str:
    """A hash in hexadecimal. Trailing spaces do not count: editors remove them."""
    lines = [line.rstrip() for line in text.strip().split("\n")]
    encoded = "\n".join(lines).encode(errors="backslashreplace")
    return hashlib.sha256(encoded).hexdigest()[:digits]
