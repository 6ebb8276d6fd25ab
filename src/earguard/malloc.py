"""Control of glibc's allocator. With any other C library, these functions do nothing."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8
"""The parameter number in glibc's malloc.h."""
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_free_memory() -> None:
    """Return the free pages inside the heap to the operating system."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)


def limit_malloc_arenas() -> None:
    """Make all threads share one heap, which must happen before they start.

    glibc otherwise gives each check's thread its own arena, and each arena keeps the peak memory of its largest check.
    """
    if _GLIBC is not None and "MALLOC_ARENA_MAX" not in os.environ:
        os.environ["MALLOC_ARENA_MAX"] = "1"  # For worker processes; this one has already read its environment.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
