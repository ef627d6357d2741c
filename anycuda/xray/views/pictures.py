"""Pictures of one warp request, and of one race."""

from collections import Counter

from ...drawing import BLUE, GREY, ORANGE, RED, Picture, counted
from ...drawing.charts import WIDTH
from ...launch import ceil_div
from ..records import UNITS, Finding, Request

# In pixels. A lane or a bank is a square box, and the next one is a step to its right.
_BOX = 20
_STEP = 22
_LEFT = 66
_LANES_Y = 52
_MEMORY_Y = 140


def request_picture(request: Request, *, place: bool = True) -> Picture:
    """A warp's lanes, each joined to the sector or the bank that it touches.

    `place` names its line and warp.
    """
    elements = [element for _, element in request.lanes.values()]
    if len(elements) > 4:
        elements = [*elements[:3], "…", elements[-1]]
    touched = ", ".join(elements)
    opening = "A"
    if place:
        opening = (
            f"Line {request.line}, warp {request.warp} of block {request.block}: a"
        )
    cost = counted(request.cost, UNITS[request.space])
    heading = f"{opening} {request.space} {request.action} that costs {cost}"

    picture = Picture(WIDTH, 0, f"{heading}. Its lanes touch {touched}.")
    picture.text(8, 18, heading, bold=True)
    picture.text(8, 38, touched, mono=True, size=12)
    _draw_lanes(picture, request)
    if request.space == "global":
        picture.height = _draw_sectors(picture, request)
    else:
        picture.height = _draw_banks(picture, request)
    return picture


def _left(column: int) -> int:
    return _LEFT + _STEP * column


def _middle(column: int) -> int:
    return _left(column) + _BOX // 2


def _join(picture: Picture, lane: int, x: float, colour: str) -> None:
    picture.line([(_middle(lane), _LANES_Y + _BOX), (x, _MEMORY_Y)], colour)


def _addresses(request: Request) -> dict[int, int]:
    return {lane: address for lane, (address, _) in request.lanes.items()}


def _draw_lanes(picture: Picture, request: Request) -> None:
    picture.text(8, _LANES_Y + 15, "lane")
    for lane in range(32):
        active = lane in request.lanes
        fill = BLUE if active else None
        ink = None if active else GREY
        tip = f"lane {lane}: {request.lanes[lane][1] if active else 'not active'}"
        picture.box(
            _left(lane), _LANES_Y, _BOX, _BOX, fill, stroke=GREY, opacity=0.3, tip=tip
        )
        picture.text(_middle(lane), _LANES_Y + 14, lane, "middle", size=10, colour=ink)


def _draw_sectors(picture: Picture, request: Request) -> int:
    """Draws a box for each sector, and returns the picture's height."""
    addresses = _addresses(request)
    distinct = sorted(set(addresses.values()))
    sectors = sorted({address // 32 for address in distinct})
    spacing = min(32 * _STEP / len(sectors), 8 * _STEP)
    width = spacing - 6
    left = {sector: _LEFT + spacing * index for index, sector in enumerate(sectors)}

    picture.text(8, _MEMORY_Y + 17, "sector")
    for address in distinct:
        x = left[address // 32] + width * (address % 32) / 32
        picture.box(x, _MEMORY_Y, max(width * request.width / 32, 1), 24, BLUE)
    for sector, x in left.items():
        picture.box(x, _MEMORY_Y, width, 24, None, stroke=GREY)
        if sector + 1 not in left and sector != sectors[-1]:
            gap = x + width + 3
            ends = [(gap, _MEMORY_Y - 2), (gap, _MEMORY_Y + 32)]
            picture.line(ends, ORANGE, dashed=True)
    for lane, address in addresses.items():
        x = left[address // 32] + width * (address % 32 + request.width / 2) / 32
        _join(picture, lane, x, BLUE)

    wanted = request.width * len(distinct)
    note = (
        "Each box is 32 bytes of memory."
        f" The lanes want the {wanted:,} filled bytes, and {32 * len(sectors):,} move."
    )
    if sectors[-1] - sectors[0] >= len(sectors):
        note += " Dashes mark gaps."
    picture.text(_LEFT, _MEMORY_Y + 48, note, size=12)
    return _MEMORY_Y + 58


def _lanes_at_a_time(request: Request) -> int:
    """How many lanes are served together: fewer if they are wide, as in cost.h."""
    addresses = _addresses(request)

    def neighbours_agree(flip: int) -> bool:
        return all(
            addresses.get(lane ^ flip, address) == address
            for lane, address in addresses.items()
        )

    lanes = 128 // request.width
    can_pair = request.action == "load" and not request.is_matrix
    if can_pair and (neighbours_agree(1) or neighbours_agree(2)):
        lanes *= 2
    return min(lanes, 32)


def _draw_banks(picture: Picture, request: Request) -> int:
    """Draws the banks, over a row for each wavefront. Returns the picture's height."""
    picture.text(8, _MEMORY_Y + 14, "bank")
    for bank in range(32):
        picture.box(_left(bank), _MEMORY_Y, _BOX, _BOX, None, stroke=GREY)
        picture.text(_middle(bank), _MEMORY_Y + 14, bank, "middle", size=10)

    group = _lanes_at_a_time(request)
    words_each = ceil_div(request.width, 4)
    row_height = min(14, 160 // request.cost)
    top = _MEMORY_Y + 24
    for first in sorted({lane - lane % group for lane in request.lanes}):
        starts = {
            lane: address // 4
            for lane, address in _addresses(request).items()
            if first <= lane < first + group
        }
        words = {word + step for word in starts.values() for step in range(words_each)}
        depths = Counter(word % 32 for word in words)
        for lane, word in starts.items():
            bank = word % 32
            _join(picture, lane, _middle(bank), ORANGE if depths[bank] > 1 else BLUE)
        label = "words" if group == 32 else f"{first}–{first + group - 1}"
        picture.text(8, top + 10, label, size=12)
        for bank, depth in sorted(depths.items()):
            for level in range(depth):
                y = top + row_height * level
                colour = ORANGE if level > 0 else BLUE
                picture.box(_left(bank), y, _BOX, row_height - 1, colour)
        top += max(row_height * max(depths.values()), 10) + 4

    note = "A bank serves one 4-byte word at a time, so each row is a wavefront."
    if group < 32:
        note += f" At this width, {group} lanes go at a time."
    picture.text(_LEFT, top + 16, note, size=12)
    return top + 26


def race_picture(finding: Finding) -> Picture:
    """The two accesses of a race, each on its thread's timeline."""
    first, second = finding.accesses
    start = "start"
    if first.block == second.block:
        caption = "no barrier in this stretch"
        marks = [(35, 73), (73, 104)]  # They meet, to make one bar across both threads.
        if first.after_barrier:
            start = f"barrier on line {first.after_barrier}"
    else:
        caption = "no barrier joins two blocks"
        marks = [(45, 63), (83, 101)]

    summary = f"Both threads reach {finding.element} with no barrier between them."
    picture = Picture(WIDTH, 128, summary)
    picture.box(262, 26, 468, 78, RED, opacity=0.12)
    picture.text(496, 18, caption, "middle", size=12)
    picture.text(770, 122, "time", "end", size=12)
    timelines = [(first, 400, 54, marks[0]), (second, 590, 92, marks[1])]
    for access, x, y, (top, bottom) in timelines:
        picture.text(8, y + 4, f"thread {access.thread}, block {access.block}")
        picture.arrow(220, y, 770, y)
        picture.line([(260, top), (260, bottom)], GREY, width=3)
        picture.dot(x, y, BLUE if access.action == "reads" else RED)
        label = f"line {access.line} {access.action} {finding.element}"
        picture.text(x, y - 10, label, "middle", size=12)
    picture.text(260, 122, start, "middle", size=12)
    picture.text(520, 122, "either access may come first", "middle", size=12)
    return picture
