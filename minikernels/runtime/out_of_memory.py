"""An out-of-memory error that says what to do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def room_for(what: str) -> Iterator[None]:
    """Adds advice to an out-of-memory error: CuPy's, PyTorch's or the CPU device's."""
    torch_error = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
    try:
        yield
    except (MemoryError, torch_error) as error:
        raise MemoryError(
            f"The device is out of memory for {what}: {str(error).rstrip('.')}.\n"
            "Use a smaller batch or smaller matrices, or delete the arrays that you no "
            "longer need and call minikernels.engine.clear_cache(). "
            "`minikernels doctor` shows what else is using the GPU."
        ) from None
