"""The reference page, made from the docstrings of both packages."""

import importlib
import inspect
import re
from collections.abc import Callable, Iterator

MODULES = (
    "minikernels",
    "minikernels.xray",
    "minikernels.sampling",
    "minikernels.gemm",
    "minikernels.engine",
    "minikernels.ops",
    "minikernels.npu.aclnn",
    "minikernels.npu.tiles",
    "minikernels.lm",
    "minikernels.attention",
    "minikernels.quant",
    "minikernels.bench",
    "minikernels.workbook.exercises",
    "minikernels.workbook.projects",
    "anycuda",
)


def _constant(name: str, value: object) -> Iterator[str]:
    yield f"### `{name}`"
    is_short = isinstance(value, tuple | str | int)
    yield f"`{value!r}`" if is_short else f"A `{type(value).__name__}`."


def _entry(name: str, value: Callable[..., object], depth: int = 3) -> Iterator[str]:
    """The paragraphs on a function, or on a class and its documented methods."""
    yield f"{'#' * depth} `{name}`"
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        yield f"```python\n{name}{_arguments(value)}\n```"
    text = inspect.cleandoc(value.__doc__ or "")
    if not text.startswith(f"{name}("):  # A data class's own docstring says no more.
        yield text
    if not inspect.isclass(value):
        return
    for member, method in vars(value).items():
        if isinstance(method, classmethod):
            method = getattr(value, member)
        is_public = member == "__call__" or not member.startswith("_")
        if (
            is_public
            and inspect.isroutine(method)
            and callable(method)
            and method.__doc__
        ):
            yield from _entry(f"{name}.{member}", method, depth + 1)


def _arguments(function: Callable[..., object]) -> str:
    """A signature without its annotations."""
    plain = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    written = str(inspect.Signature(plain)).replace("<factory>", "...")
    return re.sub(r"<class '([\w.]+)'>", r"\1", written)


def reference() -> str:
    parts = ["# Interface reference"]
    first_names: dict[object, str] = {}
    for path in MODULES:
        module = importlib.import_module(path)
        parts += [f"## {path}", inspect.cleandoc(module.__doc__ or "")]
        for name in module.__all__:
            value = getattr(module, name)
            if not callable(value):
                parts += _constant(name, value)
            elif value in first_names:
                parts += [f"### `{name}`", f"The same as `{first_names[value]}`."]
            else:
                first_names[value] = f"{path}.{name}"
                parts += _entry(name, value)
    return "\n\n".join(parts) + "\n"
