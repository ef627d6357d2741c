"""What the modules of exercises share."""

import numpy as np


def tenths(rng: np.random.Generator, spread: float, *shape: int) -> np.ndarray:
    """Normal numbers with one decimal, so that a verdict is easy to read."""
    return rng.normal(0, spread, shape).round(1).astype(np.float32)


def product(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`a @ b`, and how far from it a sum in float32 may be, in any order.

    Rounding goes by the size of the terms, however small their sum is.
    """
    a = a.astype(np.float64)
    b = b.astype(np.float64)
    a_size, b_size = (np.abs(np.nan_to_num(x, posinf=0, neginf=0)) for x in (a, b))
    return (a @ b).astype(np.float32), 4e-6 * (a_size @ b_size)


def attention_rounding(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> float:
    """How far attention in float32 may be out. A large score is rounded coarsely."""
    q_size, k_size, v_size = (float(np.nanmax(np.abs(x))) for x in (q, k, v))
    return (1e-5 + 1e-7 * q_size * k_size * q.shape[-1] ** 0.5) * v_size


def up_to(solution: str, first_to_write: str) -> str:
    """A starter that leaves the rest of the last function to the reader."""
    return solution[: solution.index(first_to_write)] + "  // Your lines here.\n}\n"
