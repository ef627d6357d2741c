"""The process in which kernels run, so that a crash costs only this process.

Uses only the standard library.
"""

import ctypes
import math
import mmap
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_uint, c_uint64, c_void_p
from functools import lru_cache, partial
from multiprocessing import reduction
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import arena, printing
else:
    # This file runs as a script, which starts in a tenth of the time that importing
    # NumPy takes.
    sys.path.insert(0, os.path.dirname(__file__))
    import arena
    import printing

_SEGMENT_SHIFT = 40  # As in memory.py.
_ARGUMENT_ALIGNMENT = 128  # The most that a type asks.
_RESIDENT_BLOCKS = 8  # As in interleaving.h.
_GUARD = bytes(range(0x81, 0xA1))
_OVERRAN = 0x58  # An exit code, as in process.py.
_STALLED = 0x57  # An exit code, as in process.py.
_MATH = ctypes.CDLL({"win32": "ucrtbase", "linux": "libm.so.6"}.get(sys.platform))


class Launch(ctypes.Structure):
    """The struct that the scheduler takes. scheduler.h declares the same fields."""

    _fields_ = (
        ("entry", c_void_p),
        ("arguments", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("dynamic_shared_bytes", c_uint64),
        ("stack_bytes", c_uint64),
        ("printed", c_void_p),
        ("print_capacity", c_uint64),
        ("print_words", c_uint64),
        ("next_block", c_uint64),
        ("stop", c_uint64),
        ("stop_block", c_uint64),
        ("stop_thread", c_uint64),
        ("stop_line", c_uint64),
        ("stop_text", c_char_p),
        ("scratch", c_void_p),
        ("scratch_bytes", c_uint64),
        ("watcher_arguments", c_void_p),
        ("variables", c_void_p),
    )


def _start_of(memory: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _address_of(function: Any) -> int | None:
    return ctypes.cast(function, c_void_p).value


def _laid_out(values: list[bytes]) -> tuple[Any, Any]:
    """An array of the values' addresses, and the memory that they point into."""
    room = sum(len(value) + _ARGUMENT_ALIGNMENT for value in values)
    storage = ctypes.create_string_buffer(room)
    addresses = (c_void_p * len(values))()
    end = ctypes.addressof(storage)
    for index, value in enumerate(values):
        start = arena.round_up(end, _ARGUMENT_ALIGNMENT)
        ctypes.memmove(start, value, len(value))
        addresses[index] = start
        end = start + len(value)
    return addresses, storage


class Loaded:
    """A kernel's library, with its imports bound."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.scheduler = ctypes.CDLL(job["scheduler"])
        library = ctypes.CDLL(job["library"])
        self.scheduler.mk_run.argtypes = [c_void_p, c_void_p]
        self.entry = _address_of(library.mk_entry)
        imports = (c_void_p * len(job["imports"])).in_dll(library, "mk_imports")
        for index, name in enumerate(job["imports"]):
            exporter = self.scheduler if name.startswith("mk_") else _MATH
            imports[index] = _address_of(getattr(exporter, name))
        table = c_void_p * len(job["variables"])
        self.addresses = table.in_dll(library, "mk_variables")
        rows = zip(job["variables"], self.addresses, strict=True)
        self.places = {
            name: (address, size) for (name, size, is_used), address in rows if is_used
        }
        self.initial = self.read_variables()

    def read_variables(self) -> dict[str, bytes]:
        return {name: ctypes.string_at(*place) for name, place in self.places.items()}

    def write_variables(self, values: dict[str, bytes]) -> None:
        for name, (address, size) in self.places.items():
            given = values.get(name, b"")
            ctypes.memmove(address, given + self.initial[name][len(given) :], size)


class Worker:
    def __init__(self, connection: Any, cores: int) -> None:
        self.connection = connection
        self.cores = cores
        self.segments: dict[int, mmap.mmap] = {}
        self.starts: dict[int, int] = {}  # Each segment's address.
        # The address and size of each segment of a whole program.
        self.placed: dict[int, tuple[int, int]] = {}
        self.kernels: dict[str, Loaded] = {}
        self.arenas: list[arena.Arena] = []
        self.threads = ThreadPoolExecutor(cores)
        # A graph's launches come again and again. An entry never goes stale, since no
        # two segments get the same number.
        self.arguments = lru_cache(maxsize=4096)(self._arguments)

    def serve(self) -> None:
        while True:
            dropped, added, jobs = self.connection.recv()
            for number in dropped:
                if number in self.placed:
                    arena.unmap(*self.placed.pop(number))
                else:
                    del self.segments[number], self.starts[number]
            for segment in added:
                self.map(*segment)
            try:
                # Python is faster in one go than between kernels, which push it out of
                # the processor's caches.
                launches = [self.prepare(job) for job in jobs]
                self.connection.send(list(map(self.run, jobs, launches)))
            except (OSError, MemoryError, AttributeError) as error:
                self.connection.send([{"refused": str(error)}] * len(jobs))

    def map(self, number: int, size: int, handle: Any, address: int) -> None:
        if sys.platform != "win32":
            handle = reduction.recv_handle(self.connection)
        if address:
            arena.map_at(address, size, handle)
            self.placed[number] = address, size
        else:
            if sys.platform == "win32":
                self.segments[number] = mmap.mmap(-1, size, tagname=handle)
            else:
                self.segments[number] = mmap.mmap(handle, size)
            self.starts[number] = _start_of(self.segments[number])
        if sys.platform != "win32":
            os.close(handle)

    def pointer(self, pool_address: int) -> int:
        if pool_address == 0:
            return 0
        segment, offset = divmod(pool_address, 1 << _SEGMENT_SHIFT)
        return self.starts[segment] + offset

    def _arguments(
        self, given: tuple[bytes, ...], pointers: tuple[tuple[int, int], ...]
    ) -> tuple[Any, Any]:
        """Lays out arguments, with their pointers as this process has them."""
        values = list(given)
        for index, start in pointers:
            value = values[index]
            pool_address = int.from_bytes(value[start : start + 8], "little")
            pointer = self.pointer(pool_address).to_bytes(8, "little")
            values[index] = value[:start] + pointer + value[start + 8 :]
        return _laid_out(values)

    def prepare(self, job: dict[str, Any]) -> Launch:
        """Loads a job's kernel, and describes its launch to the scheduler."""
        if job["library"] not in self.kernels:
            self.kernels[job["library"]] = Loaded(job)
        kernel = self.kernels[job["library"]]
        arguments, storage = self.arguments(
            tuple(job["arguments"]), tuple(job["pointers"])
        )
        watched = (c_void_p * len(job["watcher"]))(*map(self.pointer, job["watcher"]))
        launch = Launch(
            entry=kernel.entry,
            arguments=ctypes.addressof(arguments),
            grid=job["grid"],
            block=job["block"],
            dynamic_shared_bytes=job["shared_mem"],
            stack_bytes=job["stack_bytes"],
            printed=self.starts[printing.BUFFER_SEGMENT],
            print_capacity=printing.BUFFER_WORDS,
            watcher_arguments=ctypes.addressof(watched),
            variables=ctypes.addressof(kernel.addresses),
        )
        launch.buffers = arguments, storage, watched  # They must live as long as it.
        return launch

    def run(self, job: dict[str, Any], launch: Launch) -> dict[str, Any]:
        kernel = self.kernels[job["library"]]
        kernel.write_variables(job["values"])
        before = kernel.read_variables()
        if job["scratch_bytes"]:
            scratch = mmap.mmap(-1, job["scratch_bytes"], access=mmap.ACCESS_COPY)
            launch.scratch = _start_of(scratch)
            launch.scratch_bytes = job["scratch_bytes"]
        if job["watcher"]:
            self.run_on(1, kernel, launch)
        elif job["seed"] is None:
            self.run_on(self.cores, kernel, launch)
        else:
            with self.shared_memory_guarded(job["static_shared"], launch):
                self.interleave(job["seed"], job["stall_seconds"], kernel, launch)
        after = kernel.read_variables()
        changes = {name: data for name, data in after.items() if data != before[name]}
        # The jobs of a graph that share variables have one dict.
        job["values"] |= changes
        printed = ""
        if launch.print_words:
            buffer = printing.buffer_in(self.segments[printing.BUFFER_SEGMENT])
            printed = printing.take_text(buffer, launch.print_words)
        return {
            "stop": (
                launch.stop,
                launch.stop_block,
                launch.stop_thread,
                launch.stop_line,
                launch.stop_text,
            ),
            "printed": printed,
            "values": changes,
        }

    def arenas_for(self, most: int, launch: Launch) -> list[int]:
        """The addresses of an arena for each block that is to run at one time."""
        count = min(most, math.prod(launch.grid))
        while len(self.arenas) < count:
            self.arenas.append(arena.Arena())
        for each in self.arenas[:count]:
            each.make_room(launch.stack_bytes * math.prod(launch.block))
        return [each.address for each in self.arenas[:count]]

    def run_on(self, cores: int, kernel: Loaded, launch: Launch) -> None:
        """Runs a launch. Each core has an arena, and takes one block at a time."""
        run = partial(kernel.scheduler.mk_run, ctypes.addressof(launch))
        first, *rest = self.arenas_for(cores, launch)
        others = [self.threads.submit(run, address) for address in rest]
        run(first)
        for other in others:
            if not other.cancel():  # One that has not woken yet has nothing left to do.
                other.result()

    @contextmanager
    def shared_memory_guarded(self, static: int, launch: Launch) -> Iterator[None]:
        """Exits if a block writes just past its shared memory, where there is room."""
        end = static
        if launch.dynamic_shared_bytes:  # It may start at a multiple of up to 1,024.
            end = arena.round_up(static, 1024) + launch.dynamic_shared_bytes
        arenas = self.arenas_for(_RESIDENT_BLOCKS, launch)
        guards = [address + arena.SHARED_OFFSET + end for address in arenas]
        for guard in guards:
            ctypes.memmove(guard, _GUARD, len(_GUARD))
        yield
        if any(ctypes.string_at(guard, len(_GUARD)) != _GUARD for guard in guards):
            os._exit(_OVERRAN)

    def interleave(
        self, seed: int, stall_seconds: float, kernel: Loaded, launch: Launch
    ) -> None:
        """Has several blocks take turns on one thread.

        The scheduler cannot stop a loop that never calls it. So this process exits if
        it computes for `stall_seconds` and no block ends.
        """
        addresses = self.arenas_for(_RESIDENT_BLOCKS, launch)
        arenas = (c_void_p * len(addresses))(*addresses)
        run = kernel.scheduler.mk_interleave
        run.argtypes = [c_void_p, c_void_p, c_int, c_uint64]
        running = self.threads.submit(
            run, ctypes.addressof(launch), arenas, len(arenas), seed
        )
        started = launch.next_block
        since = time.process_time()
        while wait([running], timeout=0.1).not_done:
            if launch.next_block != started:
                started = launch.next_block
                since = time.process_time()
            elif time.process_time() - since > stall_seconds:
                os._exit(_STALLED)
        running.result()


def _exit_with_parent() -> None:
    os.read(0, 1)  # The parent holds the other end, and never writes again.
    os._exit(0)


if __name__ == "__main__":
    if sys.platform == "win32":
        channel = pickle.loads(bytes.fromhex(sys.argv[1]))
    else:
        import resource
        from multiprocessing.connection import Connection

        # A user's crash should not leave a core file.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        channel = Connection(int(sys.argv[1]))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        Worker(channel, int(sys.argv[2])).serve()
    except (EOFError, ConnectionError):
        os._exit(0)
