"""X-rays the kernels that an override launches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...runtime import Kernel, interceptor
from ...xray import TooLarge, xray


class Launches:
    """What the X-ray made of one call's launches, on the CPU device."""

    def __init__(self) -> None:
        self.finding: str | None = None
        self.too_large: str | None = None  # The name of such a kernel.

    @contextmanager
    def xrayed(self, run_if_too_large: bool) -> Iterator[None]:
        """Inside the `with`, a launch is X-rayed before it runs."""

        def intercept(kernel: Kernel, *launch: Any) -> None:
            token = interceptor.set(None)
            try:
                self._launch(kernel, launch, run_if_too_large)
            finally:
                interceptor.reset(token)

        token = interceptor.set(intercept)
        try:
            yield
        finally:
            interceptor.reset(token)

    def _launch(
        self, kernel: Kernel, launch: tuple[Any, ...], run_if_too_large: bool
    ) -> None:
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
