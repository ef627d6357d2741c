"""How a verdict shows itself, with the hints and the solution folded under it."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...drawing import GREEN, MONO, ORANGE, escape
from ..exercises import Exercise, Project, Verdict
from .listings import listing_of

# In a folder that has this file, and in those inside it, verdicts have no solutions.
NO_SOLUTIONS = ".no-solutions"
_SOLUTION = re.compile(r"<details><summary[^>]*>Solution</summary>.*?</details>", re.S)
_CODE = (
    f"font-family:{MONO};font-size:12px;"
    "white-space:pre-wrap;word-break:normal;margin:4px 0"
)


def _folded(title: str, html: str) -> str:
    return f'<details><summary style="cursor:pointer">{title}</summary>{html}</details>'


def _as_code(text: str) -> str:
    lines = "\n".join(map(escape, text.split("\n")))
    return f'<pre style="{_CODE}">{lines}</pre>'


def _as_hint(hint: str) -> str:
    text = re.sub("`([^`]*)`", r"<code>\1</code>", escape(hint))
    return f'<div style="margin:2px 0 6px 16px">{text}</div>'


def _one_at_a_time(hints: Sequence[str], after_the_last: str = "") -> str:
    """Each hint is folded inside the one before."""
    html = after_the_last
    for number, hint in reversed(list(enumerate(hints, 1))):
        html = _folded(f"Hint {number}", _as_hint(hint) + html)
    return html


def _title(exercise: Exercise, verdict: Verdict) -> str:
    if not verdict.passed:
        return "✗ Not yet."
    if isinstance(exercise, Project):
        return f"✓ Passed, at tier {verdict.tier} of {exercise.top_tier}."
    return "✓ Passed."


def hides_solutions(folder: Path) -> bool:
    """Whether this folder is a handout without solutions, or lies inside one."""
    folder = folder.resolve()
    return any((each / NO_SOLUTIONS).exists() for each in (folder, *folder.parents))


def bundle(exercise: Exercise, verdict: Verdict) -> dict[str, str]:
    """A verdict as HTML and as text, for IPython to display."""
    title = _title(exercise, verdict)
    colour = GREEN if verdict.passed else ORANGE
    parts = [f"<b>{title}</b>", _as_code(verdict.message)]
    if verdict.report:
        parts.append(_folded("The X-ray of that launch", verdict.report.html()))
    if exercise.inputs and not verdict.passed:
        parts.append(_folded("The inputs of this task", _as_hint(str(exercise.inputs))))
    solution = ""
    if not hides_solutions(Path()):
        listing = listing_of(exercise.solution_for(verdict), exercise.language)
        solution = _folded("Solution", listing.html())
    hints = exercise.hints_for(verdict)
    if verdict.tier is None:
        parts += [_one_at_a_time(hints), solution]
    else:  # A project is worth a longer try.
        parts.append(_one_at_a_time(hints, solution))
    style = f"border-left:4px solid {colour};padding:4px 12px;line-height:1.6"
    return {
        "text/html": f'<div style="{style}">{"".join(parts)}</div>',
        "text/plain": f"{title} {verdict.message}",
    }


def without_solution(html: str) -> str:
    return _SOLUTION.sub("", html)
