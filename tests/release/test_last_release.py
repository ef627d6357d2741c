"""What the last release showed its readers runs on today's package, with no edit.

Its README, manual and chapters are read from git, so nobody can adapt them.
"""

import io
import operator
import os
import pkgutil
import re
import subprocess
import zipfile
from pathlib import Path, PurePosixPath

import nbformat
import pytest
from nbclient import NotebookClient

import minikernels
from tools import doc_examples

RELEASE = "b90abc6"
ROOT = Path(__file__).parents[2]


def released_files():
    """The text of the release's pages and chapters, by file name."""
    wanted = ["README.md", "docs/*.md", "notebooks/[0-9]*.ipynb"]
    command = ["git", "archive", "--format=zip", "-0", RELEASE, *wanted]
    try:
        archive = subprocess.check_output(command, cwd=ROOT, stderr=subprocess.DEVNULL)
    except (FileNotFoundError, subprocess.CalledProcessError):
        reason = f"needs git, and a clone whose history has commit {RELEASE}"
        pytest.skip(reason, allow_module_level=True)
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        return {
            PurePosixPath(name).name: files.read(name).decode().replace("\r\n", "\n")
            for name in files.namelist()
        }


FILES = released_files()
CHAPTERS = [name for name in FILES if name.endswith(".ipynb")]
PAGES = {name: text for name, text in FILES.items() if name.endswith(".md")}
del PAGES["architecture.md"]  # It is for contributors, and promises nothing.
EXAMPLES = doc_examples.find(PAGES)

# Such as `minikernels.xray.TooLarge`, or `gemm.matmul(a, b)`, but not `aclnn.py`.
DOTTED_NAMES = {
    name
    for text in PAGES.values()
    for name in re.findall(r"`(\w+(?:\.\w+)+)[`(]", text)
    if not name.endswith(".py")
}
FULL_NAMES = sorted(name for name in DOTTED_NAMES if name.startswith("minikernels."))
# What the pages mean by the first word of a shortened name.
HOMES = {
    "Config": "minikernels.engine.Config",
    "LanguageModel": "minikernels.lm.LanguageModel",
    "Scheduler": "minikernels.lm.Scheduler",
    "Tensor": "minikernels.engine.Tensor",
    "aclnn": "minikernels.npu.aclnn",
    "exercises": "minikernels.workbook.exercises",
    "gemm": "minikernels.gemm",
    "lm": "minikernels.lm",
    "mk": "minikernels",
    "model": "minikernels.lm.LanguageModel",
    "npu": "minikernels.npu",
    "ops": "minikernels.ops",
    "pl": "minikernels.npu.tiles",
    "sampling": "minikernels.sampling",
}
SHORT_NAMES = sorted(
    name for name in DOTTED_NAMES - {"model.safetensors"} if name.split(".")[0] in HOMES
)


def test_all_of_the_release_is_found():
    assert len(CHAPTERS) == 20
    assert len(doc_examples.parameters(EXAMPLES, "python")) == 21
    assert len(doc_examples.parameters(EXAMPLES, "sh")) == 27
    assert "minikernels.xray.TooLarge" in FULL_NAMES
    left_out = [example for example in EXAMPLES if not example.is_runnable]
    assert [example for example in left_out if not example.reason_not_run] == []


@pytest.mark.parametrize("name", FULL_NAMES)
def test_a_full_name_can_be_imported_and_is_an_attribute(name):
    module, _, last = name.rpartition(".")
    imported = {}
    exec(f"from {module} import {last}", imported)
    path = name.removeprefix("minikernels.")
    assert operator.attrgetter(path)(minikernels) is imported[last]


@pytest.mark.parametrize("name", SHORT_NAMES)
def test_a_short_name_is_an_attribute(name):
    first, _, path = name.partition(".")
    home = pkgutil.resolve_name(HOMES[first])
    assert operator.attrgetter(path)(home) is not None


@pytest.mark.slow
@pytest.mark.parametrize("example", doc_examples.parameters(EXAMPLES, "python"))
def test_a_python_example_runs(example, tmp_path):
    printed = doc_examples.run_python(example, tmp_path)
    if example.output is not None:
        assert printed == example.output


@pytest.mark.slow
@pytest.mark.parametrize("example", doc_examples.parameters(EXAMPLES, "sh"))
def test_a_command_runs(example, tmp_path):
    [exercise] = [each.text for each in EXAMPLES if "NEGATE =" in each.text]
    assert doc_examples.run_command(example.text, tmp_path, exercise)


def failures_in(notebook, folder):
    """Runs every cell, and describes each that fails.

    A cell that lists source may fail, if its error says how to update the chapter.
    """
    failures = []

    def record(cell, cell_index, execute_reply):
        reply = execute_reply["content"]
        if reply["status"] == "ok":
            return
        is_listing = re.search(r"^show(_diff)?\(", cell.source, re.M)
        if not (is_listing and "lab --update" in reply["evalue"]):
            error = f"{reply['ename']}: {reply['evalue']}"
            failures.append(f"Cell {cell_index}:\n{cell.source}\n--> {error}")

    paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    client = NotebookClient(
        notebook, kernel_name="python3", allow_errors=True, on_cell_executed=record
    )
    client.execute(cwd=folder, env=os.environ | {"PYTHONPATH": paths})
    return failures


@pytest.mark.slow
@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_runs(name, tmp_path):
    failures = failures_in(nbformat.reads(FILES[name], as_version=4), tmp_path)
    assert not failures, "\n\n".join(failures)


@pytest.mark.slow
def test_only_a_listing_that_says_to_update_may_fail(tmp_path):
    sources = [
        "from minikernels.workbook import Table, show",
        "show(Table, first='a line that has gone')",
        "show(Table.renamed)",
        "raise ValueError('run lab --update')",
        "%%exercise renamed\n// An answer.",
    ]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    failures = failures_in(nbformat.v4.new_notebook(cells=cells), tmp_path)
    assert [failure[:6] for failure in failures] == ["Cell 2", "Cell 3", "Cell 4"]
