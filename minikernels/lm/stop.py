"""Stop strings: a reply ends just before the first one that it contains."""

from collections.abc import Sequence

Stop = str | Sequence[str] | None

MAX_STOPS = 64
MAX_STOP_LENGTH = 1000


class StopMatcher:
    """Passes a text on, a piece at a time, but never any part of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self.stops = stops
        self.has_stopped = False
        self.held = ""  # The end of the text, while it could still become a stop.

    def add(self, piece: str) -> str:
        """The text that is now safe to show."""
        if self.has_stopped:
            return ""
        text = self.held + piece
        found = [(text.find(stop), stop) for stop in self.stops if stop in text]
        if found:
            # The first to be complete wins, so it does not matter where pieces end.
            _, start = min((start + len(stop), start) for start, stop in found)
            self.has_stopped = True
            self.held = ""
            return text[:start]
        safe = 0
        while safe < len(text) and not self._starts_a_stop(text[safe:]):
            safe += 1
        self.held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        """What was held back, now that no more text will come."""
        rest = self.held
        self.held = ""
        return rest

    def _starts_a_stop(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self.stops)


def checked_stops(stop: Stop) -> tuple[str, ...]:
    if stop is None:
        return ()
    stops = [stop] if isinstance(stop, str) else stop
    is_list = isinstance(stops, list | tuple)
    if not is_list or not all(isinstance(each, str) for each in stops):
        raise TypeError(f"stop must be a str or a list of them, not {stop!r:.60}")
    if len(stops) > MAX_STOPS:
        raise ValueError(
            f"stop may have at most {MAX_STOPS} strings, not {len(stops):,}"
        )
    for each in stops:
        if not each:
            raise ValueError("stop holds an empty string, which would match at once")
        if len(each) > MAX_STOP_LENGTH:
            raise ValueError(
                f"a stop string may have at most {MAX_STOP_LENGTH:,} characters,"
                f" not {len(each):,}"
            )
    return tuple(stops)
