"""`show` raises for code that is not there, and says when the chapter may be old."""

import runpy

import pytest

import minikernels as mk
from minikernels.sampling import reference
from minikernels.workbook import book, show, show_diff

UPDATE = "minikernels lab --update"
TILED = book.PACKAGE / "gemm/tiled.cu"
OURS = {
    "a kernel": mk.Kernel.from_file(TILED, "any_name"),
    "a CUDA file": TILED,
    "a function": reference.softmax,
    "a Python file": book.PACKAGE / "sampling/reference.py",
    "the book's CUDA": book.NOTEBOOKS / "helpers/lessons.cu",
    "the book's Python": book.NOTEBOOKS / "helpers/prompts.py",
}
CUDA = "__global__ void twice(float* x) {\n  *x *= 2;\n}\n"
PYTHON = "import functools\n\n\n@functools.cache\ndef twice(x):\n    return 2 * x\n"
misspelt = pytest.mark.parametrize("argument", ["name", "first", "last", "until"])


@pytest.fixture
def theirs(tmp_path):
    """A reader's own code, in each form that `show` takes."""
    (tmp_path / "mine.cu").write_text(CUDA)
    (tmp_path / "mine.py").write_text(PYTHON)
    function = runpy.run_path(str(tmp_path / "mine.py"))["twice"]
    files = [tmp_path / "mine.cu", tmp_path / "mine.py"]
    return [mk.Kernel(CUDA, "twice"), function, *files]


@misspelt
@pytest.mark.parametrize("source", OURS.values(), ids=OURS)
def test_what_our_source_lacks_is_named_with_the_way_to_update(source, argument):
    with pytest.raises(ValueError, match=f"'thrice'.*{UPDATE}"):
        show(source, **{argument: "thrice"})


@misspelt
def test_what_a_readers_source_lacks_is_only_named(theirs, argument):
    for source in theirs:
        assert "twice" in repr(show(source, "twice"))
        with pytest.raises(ValueError, match=r"'thrice'\.$"):
            show(source, **{argument: "thrice"})


def test_a_file_that_is_gone(tmp_path):
    for folder in book.PACKAGE, book.NOTEBOOKS:
        with pytest.raises(FileNotFoundError, match=f"gone.cu.*{UPDATE}"):
            show(folder / "gone.cu")
    with pytest.raises(FileNotFoundError, match=r"gone\.py\.$"):
        show(tmp_path / "gone.py")


def test_a_diff_needs_its_first_line_in_both_sources():
    mine = mk.Kernel(CUDA, "twice")
    for pair in (mine, TILED), (TILED, mine):
        with pytest.raises(ValueError, match=f"'void twice'.*{UPDATE}"):
            show_diff(*pair, first="void twice")
        with pytest.raises(ValueError, match=r"'__shared__'\.$"):
            show_diff(*pair, first="__shared__")


def test_a_python_function_is_shown_with_its_decorator(theirs):
    lines = repr(show(theirs[-1], "twice")).split("\n")
    assert lines[0] == "  4  @functools.cache" and len(lines) == 3
