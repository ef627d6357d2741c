"""Code that both back ends take, and nvcc alone would refuse.

lenient.h makes it compile, and this module warns of it.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from ..errors import KernelError
from .unit import MAIN_FILE, Source

Remark = tuple[str, int, str]  # A file, a line and a message.

_REFUSAL = re.compile(r'nvcc would refuse this\. [^"\n]*\.')
_NOT_CONSTANT = (
    "nvcc would refuse this. CUDA's min, max and abs give no constant: where one is"
    " needed, write a < b ? a : b."
)


class NvccWarning(UserWarning):
    """The kernel runs here, but needs a change to compile in a plain CUDA program."""


def remarks_among(source: Source, diagnostics: Iterable[Remark]) -> list[Remark]:
    """The compiler's warnings that come from lenient.h, about the user's files."""
    own = {MAIN_FILE, *dict(source.headers)}
    remarks = set()
    for path, line, message in diagnostics:
        file = re.split(r"[/\\]", path)[-1]
        refusal = _REFUSAL.search(message)
        if refusal and file in own:
            remarks.add((file, line, refusal[0]))
    return sorted(remarks)


def compiled(compile_with: Callable[[list[str]], list[Remark]]) -> list[Remark]:
    """Compiles, and returns the remarks. `compile_with` takes a list of options.

    Two kinds of error get a second try, with a macro that lenient.h tests for.
    """
    try:
        return compile_with([])
    except KernelError as error:
        if re.search(r"constant|variable.length array", str(error)):
            with suppress(KernelError):
                remark = (MAIN_FILE, error.line or 0, _NOT_CONSTANT)
                return [remark, *compile_with(["-DMK_CONSTANT_MIN_MAX"])]
        if re.search(r"ambiguous|more than one", str(error)):
            with suppress(KernelError):
                return compile_with(["-DMK_STRICT"])
        raise


def warn(source: Source, remarks: Sequence[Remark]) -> None:
    for file, line, message in remarks:
        quoted = source.quote(line) if file == MAIN_FILE else ""
        warnings.warn_explicit(
            f"{message}\n{quoted}".rstrip(),
            NvccWarning,
            f"{source.name} in {file}",
            line,
        )
