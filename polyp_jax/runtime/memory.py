"""How this process takes memory, on the GPU and on the host."""

import ctypes
import os
import platform

# glibc's numbers for them: M_ARENA_MAX, M_MMAP_THRESHOLD (at its limit) and M_TRIM_THRESHOLD.
_MALLOC_OPTIONS = {-8: 1, -3: 32 * 2**20, -1: 2**30}


def share_gpu_memory() -> None:
    """Make JAX take GPU memory as it needs it, and not three quarters at the start, unless the user has chosen.

    JAX reads this when it first looks for devices, so call it before that.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def reuse_freed_memory() -> None:
    """Make all threads share one heap, which keeps what they free, unless the user has tuned the allocator.

    Otherwise each frame-sized array is paged in afresh, which is a third of the time of a large frame's edits.
    """
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if not tuned and platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
