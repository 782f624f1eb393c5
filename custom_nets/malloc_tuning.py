"""glibc allocator settings for training and inference."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def retain_freed_memory() -> None:
    """Stop glibc from releasing large blocks, which causes page faults on every step's activations.

    The setting is process-wide, so the Python API does not apply it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
