"""Rewrites what nvcc and GCC take, and clang does not. Each line keeps its number."""

import re

# Visual Studio puts spaces in a launch's brackets.
_LAUNCH = re.compile(r"(<[ \t]*<[ \t]*<)([^;]*?)(>[ \t]*>[ \t]*>)(?=\s*\()")
_BARE_BRACES = re.compile(r"(^|,)(\s*)\{")
_MAIN_WITHOUT_TYPE = re.compile(r"(\A|[;}]|^#.*)(\s*^)(?=main\s*\()", re.M)
# Only before a statement that plainly is no loop: a name may be a macro for one.
_UNROLL_WITHOUT_LOOP = re.compile(
    r"^[ \t]*#[ \t]*pragma[ \t]+unroll\b.*"
    r"(?=\n\s*(?!(for|while|do)\b)"
    r"(if\b|[{}]|__sync|\w+[ \t]*[-+*=\[]|\w+ \w+ ?[=;\[]))",
    re.M,
)
_ZEROED_ARRAY = re.compile(
    r"(\w+)((?:\s*\[[^\]]+\])+)\s*=?\s*\{[\s{]*(?:0\.?0*f?|false)?[\s}]*\}"
)


def for_clang(text: str) -> str:
    text = _LAUNCH.sub(_plain_launch, text)
    text = _MAIN_WITHOUT_TYPE.sub(r"\1\2int ", text)
    # These are one clock in GCC's library, so programs mix them.
    if "system_clock" in text and "steady_clock" not in text:
        text = re.sub(r"\bhigh_resolution_clock\b", "system_clock", text)
    return _UNROLL_WITHOUT_LOOP.sub("", text)


def _plain_launch(launch: re.Match[str]) -> str:
    opening, inside, closing = launch.groups()
    inside = _BARE_BRACES.sub(r"\1\2dim3{", inside)
    return "<<<".ljust(len(opening)) + inside + ">>>".ljust(len(closing))


def with_memset(text: str, line: int) -> str:
    """Turns `int x[n] = {0}` on that line into `int x[n]` and a memset.

    The memset sets a second variable, so that the declaration can go on after it.
    """
    zeroed = r"\1\2, *mk_\1 = (decltype(mk_\1))__builtin_memset(\1, 0, sizeof \1)"
    lines = text.split("\n")
    lines[line - 1] = _ZEROED_ARRAY.sub(zeroed, lines[line - 1])
    return "\n".join(lines)
