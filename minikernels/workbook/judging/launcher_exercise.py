"""An exercise whose answer is the Python that launches a kernel."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from ...runtime import Kernel
from .exercise import Verdict
from .explaining import Wrong
from .kernel_exercise import KernelExercise, Trial
from .python_answers import IMPORTS, explained, limited, names_in
from .values import Draw


@dataclass(kw_only=True)
class LauncherExercise(KernelExercise):
    """The answer is a function that returns a grid and a block for `launched`.

    It has the exercise's name, and takes the sizes of the `inputs`.
    """

    launched: Kernel = field(repr=False)
    language: ClassVar[str] = "python"

    def judge(self, source: str) -> Verdict:
        try:
            function = names_in(source, IMPORTS).get(self.name)
        except (Exception, SystemExit) as error:
            return Verdict(False, explained(error))
        if not callable(function):
            message = f"The answer must define a function named {self.name}."
            return Verdict(False, message)
        assert self.inputs
        make = self.inputs.make

        def with_its_shape(draw: Draw, **sizes: Any) -> Trial:
            try:
                with limited():
                    grid, block = function(*sizes.values())
            except (Exception, SystemExit) as error:
                raise Wrong(explained(error)) from None
            return replace(make(draw, **sizes), grid=grid, block=block)

        inputs = copy(self.inputs)
        inputs.make = with_its_shape
        return replace(self, inputs=inputs).judge_kernel(self.launched)
