"""The kernel that does the tile language's arithmetic."""

from pathlib import Path

from ...runtime import KernelFolder

FOLDER = KernelFolder(Path(__file__).parent)
get = FOLDER.get
