"""Runs a chapter as far as its last X-ray, to get the pictures that a slider shows.

A stored notebook has only the first of them.
"""

import contextlib
import io
import tempfile
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from anycuda.xray.views import view
from minikernels.workbook.cells import magics
from minikernels.workbook.copies import saved
from minikernels.xray import Report

from . import figures, frames


def cells_with_reports(notebook: saved.Notebook) -> list[int]:
    """The numbers of the cells whose value is a report, or its shared memory."""
    return [
        number
        for number, cell in enumerate(notebook["cells"])
        for output in cell.get("outputs", ())
        if output["output_type"] == "execute_result"
        and (
            "".join(output["data"]["text/plain"]).startswith("X-ray of ")
            or cell["source"].rstrip().endswith(".shared_memory()")
        )
    ]


def run(path: Path, folder: Path) -> dict[int, str]:
    """The HTML of each report by its cell's number. Their frames go into `folder`."""
    notebook = saved.read(path)
    wanted = cells_with_reports(notebook)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.reset()
    magics.register()
    found = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for number, cell in enumerate(notebook["cells"][: wanted[-1] + 1]):
            if cell["cell_type"] != "code" or saved.answer_in(cell):
                continue
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                outcome = shell.run_cell(cell["source"])
            if not outcome.success:
                raise RuntimeError(f"{path.name}, cell {number}:\n{printed.getvalue()}")
            if number in wanted:
                found[number] = _html(outcome.result, folder / f"{path.stem}-{number}")
    return found


def _html(value: Report | view.Stepper, folder: Path) -> str:
    if isinstance(value, view.Stepper):
        frames.write(map(value.draw, range(value.count)), folder)
        return figures.of_stepper(folder.name, value)
    html = figures.with_stills(value.html())
    if value.requests:
        html += _html(view.request_stepper(value.requests, value.counters), folder)
    return html
