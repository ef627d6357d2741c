"""What a kernel raises."""


class KernelError(RuntimeError):
    """A kernel did not compile, was refused, or failed while it ran.

    `line` is the line at fault, when known.
    """

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line

    def _render_traceback_(self) -> list[str]:
        """IPython shows this, not a traceback that would bury the user's line."""
        return [f"KernelError: {self}"]


class UnsupportedError(KernelError):
    """The kernel uses a part of CUDA that this device lacks."""


class ArgumentError(KernelError, TypeError):
    """The arguments do not fit the kernel's parameters."""


class LaunchError(KernelError, ValueError):
    """A launch that a GPU would refuse."""


class CrashError(KernelError):
    """A kernel took the CPU device's process down, or its threads deadlocked."""
