"""A table of results, for a cell's output."""

import re
from collections.abc import Iterable, Sequence

from ...drawing import escape

_NUMBER = re.compile(r"[-+−]?([\d.,]+(e[-+]?\d+)?|inf|nan)\s?[%×]?|[-–]?")


class Table:
    """A table, in which columns of numbers line up on the right.

    Cells are shown as they print, so round or format numbers first.
    """

    def __init__(
        self, header: Sequence[object], rows: Iterable[Sequence[object]]
    ) -> None:
        self.rows = [[str(cell) for cell in row] for row in (header, *rows)]
        if any(len(row) != len(header) for row in self.rows):
            raise ValueError(
                f"rows must each have {len(header)} cells, as the header does"
            )
        columns = list(zip(*self.rows, strict=True))
        self._widths = [max(map(len, column)) for column in columns]
        self._is_numeric = [
            all(_NUMBER.fullmatch(cell) for cell in column[1:]) for column in columns
        ]

    def __repr__(self) -> str:
        return "\n".join(self._text_row(row) for row in self.rows)

    def _repr_html_(self) -> str:
        header = self._html_row(self.rows[0], "th")
        body = "".join(self._html_row(row, "td") for row in self.rows[1:])
        return f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"

    def _text_row(self, row: list[str]) -> str:
        cells = []
        for cell, width, is_numeric in zip(
            row, self._widths, self._is_numeric, strict=True
        ):
            cells.append(cell.rjust(width) if is_numeric else cell.ljust(width))
        return "  ".join(cells).rstrip()

    def _html_row(self, row: list[str], tag: str) -> str:
        cells = []
        for cell, is_numeric in zip(row, self._is_numeric, strict=True):
            side = "right" if is_numeric else "left"
            # MathJax would read two dollar signs in a reader's text as a formula, but
            # it leaves spans apart.
            text = escape(cell).replace("$", "<span>$</span>")
            cells.append(f'<{tag} style="text-align:{side}">{text}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"
