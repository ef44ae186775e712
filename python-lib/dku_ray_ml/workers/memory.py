"""Steering the C library's allocator, where it is glibc's."""

import ctypes
from contextlib import suppress

import pyarrow as pa

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for its settings
_LARGEST_REUSED = 31 << 20


def release_memory() -> None:
    """Hand back what reading took, so that it does not add to the peak of training."""
    pa.default_memory_pool().release_unused()
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def reuse_buffers() -> None:
    """Each all-reduce allocates its buffers anew. Fresh pages from the system cost more than the sums in them."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)
