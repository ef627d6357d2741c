"""The memory of one OS thread in the worker; mk_context.h describes it.

Uses only the standard library.
"""

import ctypes
import mmap
import sys
from ctypes import c_int, c_int64, c_size_t, c_ssize_t, c_ulong, c_void_p

ARENA_BYTES = 1 << 28
SHARED_OFFSET = 1 << 19
STACKS_OFFSET = 1 << 20
# The gaps between the three parts are left unmapped, so that running off one crashes
# instead of corrupting another.
_PART_BYTES = 1 << 18

if sys.platform == "win32":
    _kernel32 = ctypes.WinDLL("kernel32")
    _kernel32.OpenFileMappingW.restype = c_void_p
    _map_view = _kernel32.MapViewOfFileEx
    _map_view.restype = c_void_p
    _map_view.argtypes = [c_void_p, c_ulong, c_ulong, c_ulong, c_size_t, c_void_p]
    _FILE_MAP_WRITE = 2
    _allocate = _kernel32.VirtualAlloc
    _allocate.restype = c_void_p
    _allocate.argtypes = [c_void_p, c_size_t, c_ulong, c_ulong]

    def _reserve(size: int) -> int | None:
        return _allocate(None, size, 0x2000, 0x01)  # MEM_RESERVE, PAGE_NOACCESS

    def _commit(address: int, size: int) -> bool:
        # MEM_COMMIT, PAGE_READWRITE
        return bool(_allocate(address, size, 0x1000, 0x04))

    def map_at(address: int, size: int, name: str) -> None:
        """Maps shared memory at an address that is free."""
        mapping = c_void_p(_kernel32.OpenFileMappingW(_FILE_MAP_WRITE, False, name))
        if _map_view(mapping, _FILE_MAP_WRITE, 0, 0, size, address) != address:
            raise MemoryError(f"the address {address:#x} is not free")
        _kernel32.CloseHandle(mapping)

    def unmap(address: int, size: int) -> None:
        _kernel32.UnmapViewOfFile(c_void_p(address))

else:
    _c = ctypes.CDLL(None)
    _c.mmap.restype = c_ssize_t
    _c.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_int64]
    _c.mprotect.argtypes = [c_void_p, c_size_t, c_int]
    _READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
    _MAP_FIXED = 0x10

    def _reserve(size: int) -> int | None:
        address = _c.mmap(None, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        return None if address == -1 else address

    def _commit(address: int, size: int) -> bool:
        return _c.mprotect(address, size, _READ_WRITE) == 0

    def map_at(address: int, size: int, descriptor: int) -> None:
        """Maps a file's memory at an address that is free."""
        if (
            _c.mmap(address, size, _READ_WRITE, mmap.MAP_SHARED, descriptor, 0)
            != address
        ):
            raise MemoryError(f"the address {address:#x} is not free")

    def unmap(address: int, size: int) -> None:
        _c.munmap(c_void_p(address), c_size_t(size))

    def map_over(address: int, size: int, descriptor: int) -> None:
        """Puts a file's memory in the place of what is at an address."""
        flags = mmap.MAP_SHARED | _MAP_FIXED
        if _c.mmap(address, size, _READ_WRITE, flags, descriptor, 0) != address:
            raise MemoryError("no memory for a copy of the device's arrays")


def round_up(size: int, alignment: int) -> int:
    return (size + alignment - 1) // alignment * alignment


class Arena:
    def __init__(self) -> None:
        start = _reserve(2 * ARENA_BYTES)
        if start is None:
            raise MemoryError("no address space for the stacks of a block")
        self.address = round_up(start, ARENA_BYTES)
        self._stack_bytes = 0
        self._map(0, _PART_BYTES)
        self._map(SHARED_OFFSET, _PART_BYTES)

    def _map(self, offset: int, size: int) -> None:
        if not _commit(self.address + offset, size):
            raise MemoryError("no memory for the stacks of a block")

    def make_room(self, stack_bytes: int) -> None:
        if stack_bytes > self._stack_bytes:
            self._map(STACKS_OFFSET, stack_bytes)
            self._stack_bytes = stack_bytes
