"""How the parts of a report show themselves in a notebook."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any

from ...drawing import (
    GREY,
    MONO,
    ORANGE,
    RED,
    Picture,
    escape,
    highlighted,
    widget_view,
)
from ...drawing.charts import WIDTH
from ...launch import ceil_div
from ..records import Counters, Finding, FirstNaN, Request, Snapshot, Traffic
from ..watcher.tables import SAMPLES
from .pictures import race_picture, request_picture
from .snapshot_picture import snapshot_picture

_CONTEXT_LINES = 4
_WHOLE_SOURCE_LINES = 40
_BYTES_AT_BEST = {"global": 32, "shared": 128}  # In a sector, and in a wavefront.

_TABLE = "margin:6px 0;border-collapse:collapse;table-layout:auto;font-size:12px"
_CELL = "text-align:left;vertical-align:top;padding:0 8px;line-height:1.45"
# A line's cost stands beside it if there is room, and otherwise drops under it.
_LINE = "display:flex;flex-wrap:wrap;margin:1px 0"
_CODE = (
    "white-space:pre;background:none;border:none;padding:0;font-size:12px;"
    f"font-family:{MONO}"
)
_COST = "margin-left:auto;padding:0 4px 0 16px;text-align:right"
_LISTING = f"max-width:{WIDTH + 120}px;margin:6px 0;font-size:12px;overflow-x:auto"
_COSTLY_LINE = "rgba(144,144,144,0.12)"
_FAULTY_LINE = "rgba(213,94,0,0.14)"


def listing(
    source: str,
    costs: dict[int, Counters],
    findings: list[Finding],
    warnings: list[Finding],
    nan: FirstNaN | None,
    *,
    live: bool,
) -> str:
    """The source as HTML, with costs beside it and findings under it."""
    notes = [(each.line, _finding_row(each, live)) for each in findings]
    notes += [(each.line, _note_row("Warning.", each, ORANGE)) for each in warnings]
    if nan:
        notes.append((nan.line, _note_row("First NaN.", nan, ORANGE)))
    faulty = {finding.line for finding in findings}
    code = highlighted(source.rstrip())
    shown = _shown_lines(len(code), {*costs, *(line for line, _ in notes)})

    rows = []
    for line in shown:
        if not any(code[:line]):  # In a cell, these are the lines above the kernel.
            continue
        if any(code[: line - 1]) and line - 1 not in shown:
            rows.append(_line("⋮", "", "", "none"))
        cost = "<br>".join(costs[line].phrases()) if line in costs else ""
        tint = _COSTLY_LINE if cost else "none"
        if line in faulty:
            tint = _FAULTY_LINE
        rows.append(_line(str(line), code[line - 1], cost, tint))
        rows += [note for at, note in notes if at == line]
    rows += [note for at, note in notes if at not in shown]
    return f'<div style="{_LISTING}">{"".join(rows)}</div>'


def _shown_lines(count: int, busy: set[int]) -> list[int]:
    """All of a short source. Of a long one, the lines that are near a busy line."""
    lines = list(range(1, count + 1))
    if count <= _WHOLE_SOURCE_LINES:
        return lines
    steps = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
    near = {line + step for line in busy for step in steps}
    return [line for line in lines if line in near]


def _line(number: str, code: str, cost: str, tint: str) -> str:
    margin = f'<span style="color:{GREY}">{number:>3}  </span>'
    parts = f'<code style="{_CODE}">{margin}{code}</code>'
    if cost:
        parts += f' <span style="{_COST}">{cost}</span>'
    return f'<div style="{_LINE};background:{tint}">{parts}</div>'


def _finding_row(finding: Finding, live: bool) -> str:
    below = ""
    if finding.kind == "race":
        picture = race_picture(finding)
        below = "<br>" + (picture.svg() if live else picture.image())
    return _note_row(f"{finding.kind.capitalize()}.", finding, RED, below)


def _note_row(
    label: str, finding: Finding | FirstNaN, colour: str, below: str = ""
) -> str:
    text = f"<b>{label}</b> {escape(finding.message)}{below}"
    style = f"border-left:3px solid {colour};margin-left:12px;padding:4px 8px"
    return f'<div style="{style}">{text}</div>'


def traffic(arrays: dict[str, Traffic], phrases: list[str]) -> str:
    """A folded table of the arrays, over the launch's arithmetic and its warps."""
    heads = ["array", "bytes read", "bytes written", "load sectors", "store sectors"]
    if any(array.atomics for array in arrays.values()):
        heads += ["atomics", "most on one address"]
    table = [heads]
    for name, array in arrays.items():
        numbers = astuple(array)[: len(heads) - 1]
        table.append([escape(name), *(f"{number:,}" for number in numbers)])
    cell = f'<td style="{_CELL};text-align:right">'
    cells = ["".join(f"{cell}{text}</td>" for text in row) for row in table]
    rows = [f'<tr style="background:none">{row}</tr>' for row in cells]
    return (
        '<details><summary style="cursor:pointer">Each array, arithmetic and warps'
        f'</summary><table style="{_TABLE}">{"".join(rows)}</table>'
        f"{'<br>'.join(phrases)}</details>"
    )


@dataclass(frozen=True)
class Stepper:
    """A slider through `count` pictures. `draw` takes a number from 0.

    `note` stands under the slider, to say what it leaves out.
    """

    label: str
    count: int
    draw: Callable[[int], Picture]
    start: int = 0
    note: str = ""

    def widget(self) -> Any:
        import ipywidgets

        slider = ipywidgets.IntSlider(
            self.start + 1,
            1,
            self.count,
            description=self.label,
            layout={"width": "460px"},
        )
        screen = ipywidgets.HTML()

        def redraw(_: object = None) -> None:
            screen.value = self.draw(slider.value - 1).svg()

        slider.observe(redraw, "value")
        redraw()
        parts = [slider, screen]
        if self.note:
            parts.insert(1, ipywidgets.HTML(f"<i>{escape(self.note)}</i>"))
        return ipywidgets.VBox(parts)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return widget_view(self.widget()) | self.draw(self.start)._repr_mimebundle_()


def snapshot_stepper(snapshots: list[Snapshot], block: str, barriers: int) -> Stepper:
    def draw(number: int) -> Picture:
        place = f"block {block} at barrier {number + 1:,} of {barriers:,}"
        before = snapshots[number - 1] if number else None
        return snapshot_picture(snapshots[number], before, place)

    return Stepper("barrier", len(snapshots), draw)


def request_stepper(requests: list[Request], counters: Counters) -> Stepper:
    """A slider over the sampled requests. It starts at the most wasteful."""
    requests = sorted(requests, key=lambda request: request.line)
    start = requests.index(max(requests, key=_waste))
    made = sum(count for name, count in counters.items() if name.endswith("_requests"))
    note = ""
    if len(requests) < made:
        note = (
            f"The slider has {len(requests):,} of the {made:,} requests: for each load"
            f" or store, its first {SAMPLES - 1} and the costliest of the rest."
        )

    def draw(number: int) -> Picture:
        return request_picture(requests[number])

    return Stepper("request", len(requests), draw, start, note)


def _waste(request: Request) -> float:
    """The request's cost, over the least that its bytes could cost."""
    addresses = {address for address, _ in request.lanes.values()}
    wanted = request.width * len(addresses)
    return request.cost / ceil_div(wanted, _BYTES_AT_BEST[request.space])
