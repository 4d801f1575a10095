"""A setting of the whole process, so only commands and workers make it."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system. Faulting them back in is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)  # the most that it allows
