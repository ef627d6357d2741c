"""X-rays the kernels that an override launches."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from ...runtime import Kernel, intercepted
from ...xray import TooLarge, xray


class Launches:
    """What the X-ray made of one call's launches, on the CPU device."""

    def __init__(self) -> None:
        self.finding: str | None = None
        self.too_large: str | None = None  # The name of such a kernel.

    def xrayed(self, run_if_too_large: bool) -> AbstractContextManager[None]:
        """Inside the `with`, a launch is X-rayed before it runs."""
        return intercepted(partial(self._launch, run_if_too_large))

    def _launch(self, run_if_too_large: bool, kernel: Kernel, *launch: Any) -> None:
        try:
            findings = kernel.xray(*launch).findings
        except TooLarge:
            self.too_large = kernel.name
            if not run_if_too_large:
                raise
            findings = []
        if not findings:
            kernel(*launch)
            return
        fault = f"the X-ray of {kernel.name} finds, on {findings[0]}"
        self.finding = self.finding or fault
        with xray():  # Here a stray write cannot reach the model's memory.
            kernel(*launch)
