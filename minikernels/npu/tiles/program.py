"""A tile program runs in two stages.

Its Python runs first and only issues instructions; then the pipes run those.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import overload

import numpy as np

from ...drawing import Picture
from ...runtime import Call, library_of
from .. import products
from . import core, pictures
from .buffer import BUFFER_BYTES, TileGroup
from .pipes import ROLES, Hazard, HazardError, Instruction, PipeType
from .tensors import Tensor, TensorType

_QUOTED_HAZARDS = 3


@dataclass(frozen=True, repr=False)
class Trace:
    """What a program would do with some arguments. All its times are modelled."""

    name: str
    groups: list[TileGroup]
    instructions: list[Instruction]
    hazards: list[Hazard]

    @property
    def cycles(self) -> int:
        return max((each.end for each in self.instructions), default=0)

    def busy(self, pipe: PipeType) -> int:
        """The cycles for which a pipe is working."""
        return sum(
            each.end - each.start for each in self.instructions if each.pipe is pipe
        )

    def __repr__(self) -> str:
        shares = ", ".join(
            f"{ROLES[pipe]} {self.busy(pipe) / max(self.cycles, 1):.0%}"
            for pipe in PipeType
        )
        lines = [
            f"{self.name}: {len(self.instructions):,} instructions,"
            f" {self.cycles:,} modelled cycles; busy: {shares}"
        ]
        lines += [f"hazard: {hazard}" for hazard in self.hazards[:_QUOTED_HAZARDS]]
        return "\n".join(lines)

    def run(self) -> None:
        """Does the work in the timeline's order, hazards or not.

        The buffer starts full of NaN.
        """
        with Call() as call:
            buffer = call.copy(np.full(BUFFER_BYTES, 0xFF, np.uint8))
            for instruction in sorted(self.instructions, key=lambda each: each.start):
                instruction.action(call, buffer)

    def buffer_map(self) -> Picture:
        return pictures.buffer_map(self.groups)

    def timeline(self) -> Picture:
        return pictures.timeline(self.instructions, repr(self))


class Program:
    """A tile program, which takes NumPy arrays and fills those that are its outputs.

    A program with a hazard raises, and writes nothing.
    """

    def __init__(
        self, function: Callable[..., None], auto_mutex: bool, product: str | None
    ) -> None:
        functools.update_wrapper(self, function)
        self.auto_mutex = auto_mutex
        self._function = function
        self._product = product
        self._signature = inspect.signature(function, eval_str=True)

    def __call__(self, *args: object, **kwargs: object) -> None:
        trace = self.trace(*args, **kwargs)
        if trace.hazards:
            quoted = trace.hazards[:_QUOTED_HAZARDS]
            lines = "".join(f"\n  {hazard}" for hazard in quoted)
            raise HazardError(f"{trace.name} has a hazard, so it was not run:{lines}")
        trace.run()

    def trace(self, *args: object, **kwargs: object) -> Trace:
        """Lays out and schedules the program for these arguments, touching no data."""
        bound = self._signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            annotation = self._signature.parameters[name].annotation
            declared = annotation if isinstance(annotation, TensorType) else None
            if declared or annotation is Tensor or library_of(value):
                bound.arguments[name] = Tensor(name, value, declared)
        traced = core.Core(self.auto_mutex, self._product)
        token = core.tracing.set(traced)
        try:
            self._function(*bound.args, **bound.kwargs)
        finally:
            core.tracing.reset(token)
        name = self._function.__name__
        schedule = traced.schedule
        return Trace(name, traced.groups, schedule.instructions, schedule.hazards)


@overload
def jit(function: Callable[..., None], /) -> Program: ...
@overload
def jit(
    *, auto_mutex: bool = False, product: str | None = None
) -> Callable[[Callable[..., None]], Program]: ...
def jit(
    function: Callable[..., None] | None = None,
    /,
    *,
    auto_mutex: bool = False,
    product: str | None = None,
) -> object:
    """Marks a function as a tile program.

    With `auto_mutex`, each instruction waits for the mutexes of the tiles that it uses.
    With `product`, an instruction that this product lacks is refused.
    """
    if product is not None:
        products.family_of(product)
    mark = functools.partial(Program, auto_mutex=auto_mutex, product=product)
    return mark if function is None else mark(function)
