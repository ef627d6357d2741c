"""The CUDA runtime's side in Python: a method for each request in cuda_runtime.h."""

import struct
import time
from collections import defaultdict

import numpy as np

from .. import devices
from ..backend import MAX_THREADS
from ..cpu import compiler
from ..cpu.arena import round_up
from ..errors import LaunchError
from ..launch import checked_geometry
from ..source.variables import Variables, name_of
from .build import Program
from .copies import DEVICE_TO_HOST, HOST_TO_DEVICE, HOST_TO_HOST, Copier, Side
from .findings import CallFailed, Code, Findings, Stopped
from .kernels import MAX_XRAY_BYTES, Kernel, Launcher
from .memory import BOARD_BYTES, TOTAL_BYTES, Allocation, Kind, Memory
from .process import Host, Request
from .streams import WAITING, Clock, Streams

# These go on working after a kernel has failed.
_ALWAYS = {"touch_device", "touch_busy", "check_device", "total_memory", "reset"}
_NON_BLOCKING = 1
_DISABLE_TIMING = 2
_MAX_DYNAMIC_SHARED = 8
# An SM's limits, as in driver_types.h.
_SM_THREADS = 2048
_SM_BLOCKS = 32
_SM_SHARED = 228 << 10
_RESERVED_SHARED = 1024


class Runtime:
    """Answers a program's calls. Every argument comes as an unsigned 64-bit number."""

    def __init__(self, program: Program, host: Host, xray: bool) -> None:
        self.program = program
        self.host = host
        self.findings = Findings(program.files)
        self.memory = Memory(host, compiler.host(), program.managed_bytes)
        self.streams = Streams(self.memory.first_segment.bytes[:BOARD_BYTES])
        self.copier = Copier(host, self.memory, self.findings)
        self.launcher = Launcher(self.memory, self.findings, xray)
        self.kernels: dict[int, Kernel] = {}  # By the address that host code knows.
        self.symbols: dict[int, Allocation] = {}  # The same, for variables.
        # For each file.
        self._variables: dict[int, Variables] = defaultdict(Variables)
        self._homes: dict[int, dict[str, Allocation]] = defaultdict(dict)
        # A kernel's error, which the host hears of only once it has waited.
        self._failure = Code.SUCCESS
        self._is_failure_known = False

    def answer(self, request: Request) -> Code:
        self.findings.call = request.call
        self.findings.place = self.program.places[request.place]
        if self._is_failure_known and request.method not in _ALWAYS:
            return self._failure
        try:
            getattr(self, request.method)(*request.values)
        except CallFailed as failure:
            return failure.code
        return Code.SUCCESS

    def _put(self, out: int, format_: str, *values: float) -> None:
        """Writes a call's result to the program's variable."""
        if not out:
            raise CallFailed(Code.INVALID_VALUE)
        self._check_on_host(out, writes=True)
        self.host.write(out, struct.pack(f"<{format_}", *values))

    def _check_on_host(self, address: int, writes: bool) -> None:
        if address in self.memory.device:
            self.touch_device(address, writes)

    def _wait(self, until: Clock | None = None) -> None:
        if text := "".join(text for _, text in self.streams.finish(until)):
            self.host.print(text)
        if self._failure:
            self._is_failure_known = True
            raise CallFailed(self._failure)

    def hint(self) -> None:
        """Advice to a GPU, for which the CPU device has no use."""

    # What host code touches.

    def touch_device(self, address: int, writes: int) -> None:
        allocation = self.memory.before(address)
        what = self.findings.origin(allocation) if allocation else "device memory"
        self.findings.add(
            "device-pointer",
            f"Host code {'writes' if writes else 'reads'} {what}. Only kernels can use"
            " device memory, and on a GPU the program crashes here. Copy with"
            " cudaMemcpy, or allocate with cudaMallocManaged.",
        )
        raise Stopped

    def touch_busy(self, address: int, size: int, writes: int) -> None:
        clash = self.streams.take_clash(address, address + size, bool(writes))
        allocation = self.memory.before(address)
        if clash and allocation:
            work, is_written = clash
            self.findings.add(
                "too-early",
                f"Host code {'writes' if writes else 'reads'}"
                f" {self.findings.origin(allocation)}, which {work.what} on"
                f" {self.findings.line_of(work.place)} may still be"
                f" {'writing' if is_written else 'reading'}: a GPU works while the host"
                " goes on. Wait first, with cudaDeviceSynchronize() or"
                " cudaStreamSynchronize(stream).",
            )

    # Memory.

    def _new(self, size: int, kind: Kind) -> Allocation:
        try:
            return self.memory.allocate(
                size, kind, self.findings.call, self.findings.place
            )
        except MemoryError:
            self.findings.note(f"This machine has no room for {size:,} more bytes.")
            raise CallFailed(Code.OUT_OF_MEMORY) from None

    def allocate(self, out: int, size: int, kind: int) -> None:
        self._put(out, "Q", 0)
        if size:
            allocation = self._new(size, Kind(kind))
            if kind == Kind.DEVICE and self.launcher.xray and size <= MAX_XRAY_BYTES:
                allocation.unwritten = np.ones(size, bool)
            self._put(out, "Q", allocation.address)

    def allocate_rows(self, out: int, pitch_out: int, width: int, height: int) -> None:
        pitch = round_up(width, 512)
        self.allocate(out, pitch * height, Kind.DEVICE)
        self._put(pitch_out, "Q", pitch)

    def free(self, address: int, is_pinned: int, stream: int) -> None:
        if not address:
            return
        if stream == WAITING:
            self._wait()
        allocation = self.memory.live.get(address)
        if not allocation or allocation.name:
            if freed := self.memory.freed.get(address):
                problem = f"memory that was freed on {self.findings.line_of(freed)}"
            elif inside := self.memory.before(address):
                problem = f"a pointer into {self.findings.origin(inside)}"
            else:
                problem = "the host's memory, which needs free or delete"
        elif (allocation.kind == Kind.PINNED) != bool(is_pinned):
            right = "cudaFree" if is_pinned else "cudaFreeHost"
            problem = f"{self.findings.origin(allocation)}, which need {right}"
        else:
            self.memory.free(allocation, self.findings.place)
            return
        self.findings.add("free", f"{self.findings.call} is given {problem}.")
        raise CallFailed(Code.INVALID_VALUE)

    def memory_left(self, left_out: int, total_out: int) -> None:
        self._put(left_out, "Q", TOTAL_BYTES - self.memory.used_bytes)
        self.total_memory(total_out)

    def total_memory(self, out: int) -> None:
        self._put(out, "Q", TOTAL_BYTES)

    def pointer_attributes(self, out: int, address: int) -> None:
        allocation = self.memory.before(address)
        if allocation is None:
            self._put(out, "iiQQ", 0, -2, 0, address)
        else:
            on_host = 0 if allocation.kind == Kind.DEVICE else address
            self._put(out, "iiQQ", allocation.kind, 0, address, on_host)

    def device_pointer(self, out: int, address: int) -> None:
        if address not in self.memory.shared:
            self.findings.note("Here only memory from cudaHostAlloc can be mapped.")
            raise CallFailed(Code.INVALID_VALUE)
        self._put(out, "Q", address)

    # Copies.

    def copy(
        self,
        to_address: int,
        to_pitch: int,
        address: int,
        pitch: int,
        width: int,
        height: int,
        direction: int,
        stream: int,
    ) -> None:
        if not width or not height:
            return
        to = self.copier.side("destination", to_address, to_pitch, width, height)
        source = self.copier.side("source", address, pitch, width, height)
        self.copier.check_direction(to, source, direction)
        self._enqueue(stream, to, source)
        self.copier.copy(to, source)

    def fill(
        self, address: int, pitch: int, value: int, width: int, height: int, stream: int
    ) -> None:
        if width and height:
            to = self.copier.side("destination", address, pitch, width, height)
            self.copier.fill(to, value)
            self._enqueue(stream, to, None)

    def _enqueue(self, stream: int, to: Side, source: Side | None) -> None:
        """Waits as a GPU's copy would, or else notes which memory it keeps busy."""
        work = self.streams.add_work(stream, self.findings.call, self.findings.place)
        kinds = {side.kind for side in (to, source) if side}
        # Even an asynchronous copy waits, if it is to ordinary host memory.
        if (stream == WAITING and kinds != {Kind.DEVICE}) or to.kind is None:
            self._wait(self.streams.end_of(stream))
            return
        for side in (to, source):
            if side and side.address in self.memory.shared:
                for start in side.starts():
                    self.streams.keep_busy(work, start, start + side.width, side is to)

    # Variables.

    def add_variable(self, unit: int, address: int, text: int, length: int) -> None:
        symbol = self.host.read(text, length).decode()
        facts = self.program.units[unit]["variables"].get(symbol)
        if not facts:  # It is const, or no kernel uses it.
            return
        size = facts["size"]
        if facts["is_managed"]:
            segment = self.memory.first_segment
            at = address - segment.address
            home = self.memory.add(
                segment, at, size, Kind.MANAGED, "", self.findings.place
            )
        else:
            home = self._new(size, Kind.DEVICE)
        home.name = name_of(symbol)
        if facts["value"] is None:  # Until it is written, kernels keep their own value.
            home.unwritten = np.ones(size, bool)
        else:
            value = np.frombuffer(bytes.fromhex(facts["value"]), np.uint8)
            home.bytes[: len(value)] = value
        self.symbols[address] = self._homes[unit][home.name] = home

    def _symbol(self, address: int) -> Allocation:
        if address not in self.symbols:
            self.findings.add(
                "copy",
                f"{self.findings.call} is given no __device__ or __constant__ variable."
                " Write the variable's name alone, with no & and no quotes.",
            )
            raise CallFailed(Code.INVALID_SYMBOL)
        return self.symbols[address]

    def copy_to_symbol(
        self, symbol: int, source: int, size: int, offset: int, kind: int, stream: int
    ) -> None:
        home = self._symbol(symbol)
        if kind in (HOST_TO_HOST, DEVICE_TO_HOST):
            raise self.copier.wrong_way_for_a_symbol(kind)
        self.copy(home.address + offset, size, source, size, size, 1, kind, stream)
        home.unwritten = None

    def copy_from_symbol(
        self, to: int, symbol: int, size: int, offset: int, kind: int, stream: int
    ) -> None:
        home = self._symbol(symbol)
        source = home.address + offset
        if home.unwritten is not None:
            self.findings.add(
                "copy",
                f"{home.name} starts as the address of a function or a variable, which"
                " the CPU device cannot hand to the host. Run this program on a GPU.",
            )
            raise CallFailed(Code.NOT_SUPPORTED)
        if kind in (HOST_TO_HOST, HOST_TO_DEVICE):
            raise self.copier.wrong_way_for_a_symbol(kind)
        self.copy(to, size, source, size, size, 1, kind, stream)

    def symbol_address(self, out: int, symbol: int) -> None:
        self._put(out, "Q", self._symbol(symbol).address)

    def symbol_size(self, out: int, symbol: int) -> None:
        self._put(out, "Q", self._symbol(symbol).size)

    # Streams and events.

    def new_stream(self, out: int, flags: int) -> None:
        self._put(out, "Q", self.streams.new_stream(not flags & _NON_BLOCKING))

    def check_stream(self, stream: int) -> None:
        self.streams.stream(stream)

    def destroy_stream(self, stream: int) -> None:
        self.streams.destroy_stream(stream)

    def wait_for_stream(self, stream: int) -> None:
        self._wait(self.streams.end_of(stream))

    def follow_event(self, stream: int, event: int) -> None:
        self.streams.follow(stream, self.streams.event(event))

    def new_event(self, out: int, flags: int) -> None:
        self._put(out, "Q", self.streams.new_event(not flags & _DISABLE_TIMING))

    def destroy_event(self, event: int) -> None:
        self.streams.destroy_event(event)

    def record_event(self, handle: int, stream: int) -> None:
        event = self.streams.event(handle)
        event.clock = dict(self.streams.end_of(stream))
        event.time = time.perf_counter() - self.launcher.seconds_compiling

    def wait_for_event(self, event: int) -> None:
        self._wait(self.streams.event(event).clock or {})

    def elapsed_time(self, out: int, first: int, second: int) -> None:
        start, end = self.streams.event(first), self.streams.event(second)
        if not all(each.has_time and each.clock is not None for each in (start, end)):
            self.findings.note(
                "This call fails: both events must have been recorded, and made without"
                " cudaEventDisableTiming."
            )
            raise CallFailed(Code.INVALID_HANDLE)
        self.findings.once(
            "cudaEventElapsedTime gives the CPU's time, which says nothing of a GPU's."
        )
        self._put(out, "f", 1000 * (end.time - start.time))

    # The device.

    def check_device(self, device: int) -> None:
        if device:
            raise CallFailed(Code.INVALID_DEVICE)

    def wait_for_device(self) -> None:
        self._wait()

    def reset(self) -> None:
        try:
            self._wait()
        except CallFailed:  # After a kernel's error, only a new process gets a device.
            self._failure = Code.DEVICE_UNAVAILABLE
        for allocation in list(self.memory.live.values()):
            if not allocation.name:
                self.memory.free(allocation, self.findings.place)

    # Kernels.

    def add_kernel(self, unit: int, address: int, text: int, length: int) -> None:
        symbol = self.host.read(text, length).decode()
        if facts := self.program.units[unit]["kernels"].get(symbol):
            source = self.program.source(unit, symbol)
            kernel = Kernel(source, facts, self._variables[unit], self._homes[unit])
            self.kernels[address] = kernel

    def _kernel(self, address: int) -> Kernel:
        if address not in self.kernels:
            raise CallFailed(Code.INVALID_FUNCTION)
        return self.kernels[address]

    def launch(
        self, address: int, slots: int, shared: int, stream: int, *sizes: int
    ) -> None:
        kernel = self._kernel(address)
        name = kernel.source.name
        try:
            geometry = checked_geometry(name, sizes[:3], sizes[3:], shared)
            kernel.check(geometry)
        except LaunchError as error:
            self.findings.note(f"{error}. So nothing is launched.")
            raise CallFailed(Code.INVALID_VALUE) from None
        work = self.streams.add_work(
            stream, f"the launch of {name}", self.findings.place
        )
        if self._failure:
            return
        lengths = [parameter["size"] for parameter in kernel.facts["parameters"]]
        starts = np.frombuffer(self.host.read(slots, 8 * len(lengths)), np.uint64)
        arguments = list(map(self.host.read, starts.tolist(), lengths))
        outcome = self.launcher.launch(kernel, geometry, arguments)
        self._failure = outcome.error
        self.streams.keep_printed(work, outcome.printed)
        for allocation, start, end in outcome.changes:
            if allocation.kind != Kind.DEVICE:
                self.streams.keep_busy(work, start, end, is_written=True)

    def set_kernel_attribute(self, address: int, attribute: int, value: int) -> None:
        kernel = self._kernel(address)
        if attribute == _MAX_DYNAMIC_SHARED:
            if value + kernel.facts["static_shared"] > devices.cpu().shared_memory:
                raise CallFailed(Code.INVALID_VALUE)
            kernel.most_dynamic_shared = value

    def kernel_attributes(self, out: int, address: int) -> None:
        kernel = self._kernel(address)
        facts = kernel.facts
        limits = (
            facts["static_shared"],
            facts["max_threads"],
            kernel.most_dynamic_shared,
        )
        # The CPU device does not count registers. With 32, they limit no block.
        arch = devices.cpu().arch
        self._put(out, "QiiQQiii", *limits, 0, 0, 32, arch, arch)

    def resident_blocks(
        self, out: int, address: int, threads: int, shared: int
    ) -> None:
        if not 0 < threads < 2**31:
            raise CallFailed(Code.INVALID_VALUE)
        self._put(out, "i", _resident(self._kernel(address), threads, shared))

    def best_block(
        self, blocks_out: int, threads_out: int, address: int, shared: int, most: int
    ) -> None:
        kernel = self._kernel(address)
        most = min(most or MAX_THREADS, kernel.facts["max_threads"])
        sizes = [most, *reversed(range(32, most, 32))]
        best = max(sizes, key=lambda size: size * _resident(kernel, size, shared))
        blocks = devices.cpu().multiprocessors * _resident(kernel, best, shared)
        self._put(blocks_out, "i", blocks)
        self._put(threads_out, "i", best)


def _resident(kernel: Kernel, threads: int, shared: int) -> int:
    """How many blocks of a kernel fit on an SM."""
    if threads > kernel.facts["max_threads"] or shared > kernel.most_dynamic_shared:
        return 0
    shared += kernel.facts["static_shared"] + _RESERVED_SHARED
    return min(_SM_BLOCKS, _SM_THREADS // round_up(threads, 32), _SM_SHARED // shared)
