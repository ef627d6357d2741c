"""The core that a program is traced for: its tiles and its instructions so far."""

import dis
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType

from ...runtime import Array, Call
from .buffer import Tile, TileError, TileGroup, TileType, check_place
from .pipes import Instruction, PipeType, Place, Schedule

_FOLDER = str(Path(__file__).parent)


class Core:
    """Collects the tiles and instructions of the program that is being traced."""

    def __init__(self, auto_mutex: bool, product: str | None) -> None:
        self.schedule = Schedule(auto_mutex)
        self.product = product
        self.groups: list[TileGroup] = []
        self.tiles: list[Tile] = []
        self.in_section = False

    def check_tiles(self, instruction: str, **tiles: object) -> None:
        for role, tile in tiles.items():
            if isinstance(tile, Tile) and tile in self.tiles:
                continue
            rule = f"{role} must be a tile in the unified buffer, not {tile!r}"
            if isinstance(tile, TileGroup):
                rule += ": take one with .current() or .next()"
            raise TileError(f"{instruction}: {rule}")

    def issue(
        self,
        name: str,
        pipe: PipeType,
        reads: Sequence[Place],
        writes: Sequence[Place],
        action: Callable[[Call, Array], None],
        scratch: Sequence[Tile] = (),
    ) -> None:
        """Checks an instruction and schedules it. Its largest tile sets its time."""
        if not self.in_section:
            raise TileError(f"{name} must be inside `with pl.section_vector():`")
        for tile in _tiles_among(reads):
            if not _is_written(tile):
                raise TileError(
                    f"{name} reads {list(tile.valid_shape)} of {tile.name},"
                    " and nothing has written all of that"
                )
        for tile in _tiles_among(writes):
            tile.written.add(tile.valid_shape)
        nbytes = max(tile.valid_bytes for tile in _tiles_among([*reads, *writes]))
        line = _caller().f_lineno
        instruction = Instruction(name, pipe, line, reads, [*writes, *scratch], action)
        self.schedule.add(instruction, nbytes)


def _tiles_among(places: Sequence[Place]) -> list[Tile]:
    return [place for place in places if isinstance(place, Tile)]


def _is_written(tile: Tile) -> bool:
    """Whether one earlier instruction has filled all of the tile's valid shape."""
    rows, cols = tile.valid_shape
    if rows == 0 or cols == 0:
        return True
    return any(rows <= height and cols <= width for height, width in tile.written)


tracing: ContextVar[Core] = ContextVar("tracing")


def current() -> Core:
    if (core := tracing.get(None)) is None:
        raise TileError(
            "tiles and their instructions exist only inside a function marked @pl.jit"
        )
    return core


def make_tile_group(
    *, type: TileType, addrs: int | Sequence[int], mutex_ids: Sequence[int]
) -> TileGroup:
    """Places one tile for each mutex id.

    They lie one after another from `addrs`, unless that lists an address for each.
    """
    core = current()
    name = _assigned_name(_caller()) or f"group {len(core.groups)}"
    group = TileGroup(name, type, addrs, mutex_ids)
    for slot, tile in enumerate(group.tiles):
        check_place(tile, core.tiles + group.tiles[:slot])
    core.groups.append(group)
    core.tiles += group.tiles
    return group


@contextmanager
def section_vector() -> Iterator[None]:
    """The part of a program that is for the vector core.

    A chip also has matrix cores, which this model lacks.
    """
    core = current()
    before = core.in_section
    core.in_section = True
    try:
        yield
    finally:
        core.in_section = before


def _caller() -> FrameType:
    """The innermost frame outside this folder: that of the tile program."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_FOLDER):
        frame = frame.f_back
    return frame


def _assigned_name(frame: FrameType) -> str | None:
    """The variable that the frame's call is about to be assigned to.

    With it, messages can use the programmer's own names for tiles.
    """
    step = _bytecode_after(frame.f_code, frame.f_lasti)
    if step.opname == "RETURN_VALUE" and frame.f_back:
        return _assigned_name(frame.f_back)
    if step.opname.startswith(("STORE_FAST", "STORE_DEREF")):
        return step.argval if isinstance(step.argval, str) else step.argval[0]
    return None


@lru_cache(256)
def _bytecode_after(code: CodeType, offset: int) -> dis.Instruction:
    return next(
        step
        for step in dis.get_instructions(code)
        if step.offset > offset and step.opname != "EXTENDED_ARG"
    )
