"""The sizes, values and helpers that the book's exercises share."""

from dataclasses import replace

import numpy as np

from minikernels.workbook.exercises import (
    BLOCK,
    Case,
    Draw,
    Floats,
    OneOf,
    Section,
    Size,
)

SMALL_BLOCK = replace(BLOCK, usual=4)  # For verdicts that a beginner can trace.
WARPS = replace(BLOCK, step=32)
GRID = Size(1100, label="blocks")
LONG = Size(70_000)  # Past what 16 bits can count.
WIDE = Size(270_000)  # Past the largest vocabularies in use.
MANY = Size(1100)  # Past what one block has threads for.
PADDING = OneOf(0.2, 0.0, 1.0, says="Any part of `history` may be -1.")

ANY = Floats(1e30, also=(-np.inf, np.inf))
LOGITS = Floats(also=(-np.inf,))
HALVES = Floats(60_000)  # Nearly all that float16 can hold.
TERMS = Floats(also=(-np.inf, np.inf))  # Of a sum, which must not overflow by itself.

# Where the book first teaches how to lift each of the estimate's limits.
SECTIONS = {
    "DRAM": Section("06_gemm_memory", "The roofline"),
    "L2": Section("06_gemm_memory", "Rung 3: load once, and share"),
    "L1 and shared memory": Section(
        "07_gemm_registers", "Rung 4: a tile for each thread"
    ),
    "arithmetic": Section("07_gemm_registers", "Rung 5: 16 bytes at a time"),
    "atomics": Section("01_inside_a_kernel", "Shuffles and atomics"),
    "too little parallelism": Section("08_tensor_cores", "One token at a time"),
}


def padded_history(
    draw: Draw, vocab_size: int, padding: float, *shape: int
) -> np.ndarray:
    """Tokens, of which the share `padding` are -1. The last is -1 only if all are."""
    is_padding = draw.rng.random(shape) < padding
    is_padding.flat[-1] = padding == 1
    return np.where(is_padding, np.int32(-1), draw.ids(vocab_size, *shape))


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


def in_float16(case: Case) -> Case:
    """The case with its result rounded to float16. A neighbour of that is right too."""
    result = np.asarray(case.result).astype(np.float16)
    smallest_step = float(np.finfo(np.float16).smallest_subnormal)
    return replace(case, result=result, rtol=1e-3, atol=case.atol + smallest_step)


def attention_rounding(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> float:
    """How far attention in float32 may be out. A large score is rounded coarsely."""
    q_size, k_size, v_size = (float(np.nanmax(np.abs(x))) for x in (q, k, v))
    return (1e-5 + 1e-7 * q_size * k_size * q.shape[-1] ** 0.5) * v_size


def before(solution: str, text: str) -> str:
    """The part of a solution that comes before `text`."""
    return solution[: solution.index(text)]


def between(solution: str, first: str, until: str) -> str:
    """The part of a solution from `first` on, which stops short of `until`."""
    start = solution.index(first)
    return solution[start : solution.index(until, start)]


def up_to(solution: str, first_to_write: str) -> str:
    """A starter that leaves the rest of the last function to the reader."""
    return before(solution, first_to_write) + "  // Your lines here.\n}\n"
