"""Says how to fix a race."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backend import Geometry
from ..records import Access
from ..watcher.memory import LaunchMemory
from ..watcher.tables import Action, Problem


@dataclass
class RaceAdvice:
    """Chooses the advice for a race.

    It has all of a launch's `incidents`, since one race can tell about another.
    """

    sites: list[dict[str, Any]]
    memory: LaunchMemory
    geometry: Geometry
    incidents: np.ndarray

    def advice(self, first: Access, second: Access, incident: np.void) -> str:
        is_dynamic = self.memory.is_dynamic
        if is_dynamic[incident["region"]] and sum(is_dynamic) > 1:
            return (
                "All extern __shared__ arrays start at one address: declare only one,"
                " and divide it with pointers."
            )
        one, other = incident["first"], incident["second"]
        sites = self._sites(incident)
        if first.block != second.block and any(
            site["is_block_scoped"] for site in sites
        ):
            return (
                "An atomic whose name ends in _block is atomic only within its block:"
                " leave out the _block. The same goes for thread_scope_block and .cta."
            )
        # Only a run with the highest block first has the two in this order.
        if one["block"] > other["block"]:
            return (
                "Blocks need not run in order, so the highest need not be the last."
                " Read only after a flag, or the value that an atomic returns, has said"
                " that the write is done; or split the work into two launches."
            )
        if "atomically updates" in (first.action, second.action):
            return (
                "A plain access races with an atomic: leave it out, use what the atomic"
                " returns, or wait for it."
            )
        above = self.sites[: max(one["site"], other["site"])]
        follows_an_atomic = any(site["action"] == Action.ATOMIC for site in above)
        is_handover = first.block != second.block and first.action != second.action
        if is_handover and any(site.get("polls") for site in above):
            return (
                "A flag orders other memory only with fences. Write, then"
                " __threadfence(), then set the flag; and read only after the flag of"
                " the block that writes, and after another __threadfence()."
            )
        if follows_an_atomic and is_handover:
            return (
                "An atomic orders other memory only with fences. Write, then"
                " __threadfence(), then the atomic; and read only after the atomic has"
                " said that every write is done, and after another __threadfence()."
            )
        if sites[0]["is_async"] and (first.action, second.action) == (
            "writes",
            "reads",
        ):
            return (
                "A thread waits only for its own copies, so a __syncthreads() must come"
                " after the wait."
            )
        if sites[1]["is_async"] and first.action == "reads":
            return (
                "The copy refills memory that may still be in use: start it after a"
                " __syncthreads() that follows the reads."
            )
        advice = self._plain_advice(first, second, incident)
        if follows_an_atomic:
            return (
                "If the atomic above is to let only one thread through, it lets more."
                f" Otherwise: {advice}"
            )
        return advice

    def _sites(self, incident: np.void) -> list[dict[str, Any]]:
        return [self.sites[incident[side]["site"]] for side in ("first", "second")]

    def _lines(self, incident: np.void) -> set[int]:
        return {site["line"] for site in self._sites(incident)}

    def _plain_advice(self, first: Access, second: Access, incident: np.void) -> str:
        one, other = incident["first"], incident["second"]
        if first.block != second.block:
            return (
                "Blocks cannot wait for each other: give each its own elements, use an"
                " atomic, or split the work into two launches."
            )
        if first.action == second.action:
            return "Give each thread its own element, or use an atomic."
        in_one_warp = one["thread"] // 32 == other["thread"] // 32
        if in_one_warp and self.sites[one["site"]]["is_volatile"]:
            return (
                "volatile does not keep a warp in step: put a __syncwarp() between each"
                " read and write, or shuffle."
            )
        barrier = (
            "__syncwarp()" if self._stays_in_warps(incident) else "__syncthreads()"
        )
        alike = self._alike(incident)
        loop = self._crossed_loop(alike)
        if loop and not any(each["in_one_iteration"] for each in alike):
            advice = (
                f"The two are in different iterations of {loop}. Put a __syncthreads()"
                " at the end of that loop's body, where every thread reaches it."
            )
            if barrier == "__syncwarp()":
                advice += (
                    " While the two are always in one warp, a __syncwarp() will do."
                )
            return advice
        if first.line == second.line:
            return (
                "If the threads update one result, use an atomic; if not, put a"
                f" {barrier} between reading and writing, and between the iterations of"
                " a loop."
            )
        another = f", and another at the end of the body of {loop}" if loop else ""
        if barrier == "__syncwarp()":
            return (
                "The two are always in one warp, so put a __syncwarp() between"
                f" them{another}."
            )
        return f"Put a __syncthreads() between the two{another}."

    def _stays_in_warps(self, incident: np.void) -> bool:
        # A block of one warp may be only a small trial of a kernel for more.
        if math.prod(self.geometry.block) <= 32:
            return False
        lines = self._lines(incident)
        return not any(
            each["between_warps"] and lines & self._lines(each)
            for each in self.incidents
        )

    def _alike(self, incident: np.void) -> list[np.void]:
        """The clashes on the same array, and on no other lines."""
        return [
            each
            for each in self.incidents
            if each["problem"] in (Problem.RACE, Problem.SAME_VALUE)
            and each["region"] == incident["region"]
            and self._lines(each) <= self._lines(incident)
        ]

    def _crossed_loop(self, races: list[np.void]) -> str | None:
        """The innermost loop whose iterations the races cross, if a barrier helps."""
        for race in races:
            # Threads that write one element are updating one result.
            if all(site["action"] == Action.STORE for site in self._sites(race)):
                return None
        loops = [race["crossed_loop"] for race in races if race["crossed_loop"]]
        if not loops:
            return None
        loop = self.sites[min(loops)]
        if loop.get("last_line", 0) > loop["line"]:
            return f"the loop on lines {loop['line']} to {loop['last_line']}"
        return f"the loop on line {loop['line']}"
