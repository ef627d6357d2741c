"""The tables that the watcher shares with Python.

native/tables.h declares the same fields, and explains them.
"""

from enum import IntEnum

import numpy as np

REGION_SHIFT = 48
REGION_MIDDLE = 1 << 47
SAMPLES = 8
MAX_INCIDENTS = 256
MOST_SAMPLED = 48


class Action(IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC = 2
    LOOP = 3
    OTHER = 4


class Space(IntEnum):
    GLOBAL = 0
    SHARED = 1
    CONSTANT = 2


class Problem(IntEnum):
    RACE = 0
    SAME_VALUE = 1
    OUT_OF_BOUNDS = 2
    LOCAL_OVERRUN = 3
    MISALIGNED = 4
    UNINITIALIZED = 5
    OTHER_BARRIER = 6
    SKIPPED_BARRIER = 7
    RETURNED_EARLY = 8
    MISSING_LANES = 9
    ENDLESS = 10
    DIVISION_BY_ZERO = 11
    UNSET = 12
    EXITED_LANES = 13
    OUTSIDE_MASK = 14
    OUTSIDE_ROW = 15
    UNFENCED = 16
    LONG_SHIFT = 17
    NOT_LANDED = 18
    ABSENT_LANE = 19
    NAN_TO_INTEGER = 20


def _integers(names: str) -> list[tuple]:
    return [(name, "i8") for name in names.split()]


def _floats(names: str) -> list[tuple]:
    return [(name, "f8") for name in names.split()]


# The fields of a site that instrument.py fills in.
SITE_FACTS = (
    "action width is_volatile compares is_mixed is_async is_matrix is_float is_unrolled"
    " is_block_scoped only_writes is_tested polls absent_value order first"
)
SITE = np.dtype(
    [
        *_integers(SITE_FACTS),
        ("requests", "i8", 2),
        ("cost", "i8", 2),
        *_integers("events lanes lowest highest"),
    ]
)
WORK = np.dtype(_integers("loop slots flops active_lanes all_lanes"))
REGION = np.dtype(
    [
        *_integers("space size phase argument variable shadow poison_width"),
        *_integers("address unwritten memory sectors"),
        ("bytes", "i8", 2),
        ("cost", "i8", 2),
        *_integers("atomics contention"),
        ("new_sectors", "f8", 2),
    ]
)
ACCESS = np.dtype(_integers("site block thread barrier"))
INCIDENT = np.dtype(
    [
        ("problem", "i8"),
        ("first", ACCESS),
        ("second", ACCESS),
        *_integers("region offset count between_warps crossed_loop in_one_iteration"),
    ]
)
SAMPLE = np.dtype([*_integers("lanes block warp space cost"), ("address", "i8", 32)])
NAN = np.dtype([("operation", "i8"), ("access", ACCESS), ("operands", "f8", 3)])
SUMMARY = np.dtype(
    [
        *_integers("sites works regions shadow_bytes shared_bytes"),
        *_integers("block_budget launch_budget snapshot_block most_snapshots"),
        *_integers("highest_first too_large incidents loads_ahead copies_ahead"),
        *_integers("snapshots tensor_flops"),
        *_integers("longest_warp longest_block handovers"),
        ("first_nan", NAN),
    ]
)
ESTIMATE = np.dtype(
    [
        ("sample_size", "i8"),
        ("sample", "i8", MOST_SAMPLED),
        *_integers("cut_at is_restricted l1_lines"),
        *_floats("slot_cycles wavefront_cycles l1_cycles barrier_cycles"),
        *_floats("shuffle_cycles tensor_cycles slots_for_an_address retry_wavefronts"),
        ("blocks", "i8"),
        *_floats("slots flops tensor_flops wavefronts"),
        *_floats("load_lines store_lines atomic_lines"),
        *_floats("load_sectors store_sectors new_load_sectors new_store_sectors"),
        *_floats("far_waits cycles most_waits most_cycles"),
        ("longest_queue", "f8", 2),
    ]
)


def made_up_address(region: int, phase: int) -> int:
    return (region << REGION_SHIFT) + REGION_MIDDLE + phase
