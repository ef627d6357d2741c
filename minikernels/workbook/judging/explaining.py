"""What is wrong with an answer, in words."""

import numpy as np

from ...runtime import Kernel, empty, use
from ...xray import Report

TOO_MUCH_WORK = (
    "It does far more work than the task needs, too much to check. Does every thread go"
    " over everything?"
)
_STALLED = "none of its blocks would end"  # Said of interleaved blocks.
_SHOWN_ELEMENTS = 12
_SHOWN_LINES = 12
# The kinds of warning that may explain a wrong result.
_TELLING = ("barrier", "shift", "conversion")


class Wrong(Exception):
    """An answer is not right. `report` is the X-ray of the launch that shows why.

    In the verdict, `advice` comes before the input and `details` come after it.
    """

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report
        self.advice = ""
        self.details: list[str] = []

    @property
    def took_long(self) -> bool:
        """Whether it was slow to find, so that shrinking it would be slow too."""
        if self.report and self.report.findings:
            return self.report.findings[0].kind == "endless"
        return TOO_MUCH_WORK in str(self) or _STALLED in str(self)


def right_but(reason: str, report: Report | None = None) -> Wrong:
    """The failure of an answer that is over a budget, or breaks a rule."""
    return Wrong(f"The results are right, but {reason}", report)


def first_difference(
    name: str,
    found: np.ndarray,
    expected: np.ndarray,
    rtol: float,
    atol: float | np.ndarray,
) -> str | None:
    """The first wrong element in words, or None if all are right."""
    expected = np.asarray(expected).reshape(found.shape)
    with np.errstate(invalid="ignore"):  # Unwritten memory holds signalling NaNs.
        wrong = found != expected
        if found.dtype.kind not in "iub" and wrong.any():
            ours = found.astype(np.float64)
            theirs = expected.astype(np.float64)
            is_close = np.abs(ours - theirs) <= atol + rtol * np.abs(theirs)
            wrong &= ~(is_close & np.isfinite(theirs))
            wrong &= ~(np.isnan(ours) & np.isnan(theirs) & ~_is_unwritten(found))
    if not wrong.any():
        return None
    index = np.unravel_index(wrong.argmax(), wrong.shape)
    was = "never written" if _is_unwritten(found)[index] else written(found[index])
    wanted = written(expected[index])
    return (
        f"{name}[{', '.join(map(str, index))}] is {was}, and should be {wanted}. "
        f"Wrong elements: {wrong.sum():,} of {wrong.size:,}."
    )


def _is_unwritten(array: np.ndarray) -> np.ndarray:
    """Which elements have the bits of the CPU device's new memory."""
    bits = f"u{array.itemsize}"
    with use("cpu"):
        return array.view(bits) == empty(1, array.dtype).view(bits)


def written(number: np.ndarray | np.generic) -> str:
    return str(number) if number.dtype.kind in "iub" else f"{number.item():.6g}"


def _written_input(number: np.generic) -> str:
    """As `written`, but a number just below 1, such as a uniform, is never 1."""
    return str(number) if 0.999_999 < number.item() < 1 else written(number)


def described(value: object) -> str:
    """An argument as a verdict shows it: in full if it is small, or else its shape."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if not isinstance(value, np.ndarray):
        return str(value)
    if value.size > _SHOWN_ELEMENTS:
        return f"{' × '.join(map(str, value.shape))} values of {value.dtype}"
    describe = described if value.ndim > 1 else _written_input
    return f"[{', '.join(describe(each) for each in value)}]"


def fault_of(kernel: Kernel, report: Report) -> str:
    """The report's first finding, with its line."""
    first = report.findings[0]
    fault = f"The X-ray found a fault at {first}\n{kernel.unit.quote(first.line)}"
    # A thread that left early wrote nothing.
    return fault + clues_in(report, "") if first.kind == "uninitialized" else fault


def clues_in(report: Report, problem: str) -> str:
    """What the X-ray saw, short of a finding, that may explain a wrong result."""
    clues = "".join(
        f"\nThe X-ray warns of {each}"
        for each in report.warnings
        if each.kind in _TELLING
    )
    if report.first_nan and "nan" in problem:
        clues += f"\nThe X-ray traces it to {report.first_nan}"
    return clues


def excerpt(printed: str) -> str:
    lines = printed.splitlines()
    shown = lines[:_SHOWN_LINES]
    if len(lines) > _SHOWN_LINES:
        shown.append(f"... and {len(lines) - _SHOWN_LINES:,} more lines")
    return "\n".join(f"  {line}" for line in shown)
