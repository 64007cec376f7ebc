"""How this process takes memory, on the GPU and on the host.

The host's settings change the whole process. So a command makes them, and a Python function does not.
"""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # of glibc's malloc.h


def share_gpu_memory() -> None:
    """Make JAX take GPU memory as it needs it, and not three quarters at the start, unless the user has chosen.

    JAX reads this when it first looks for devices, so call it before that.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def reuse_freed_memory() -> None:
    """Make all threads share one heap, which keeps what they free.

    Otherwise each frame-sized array is paged in afresh, which is a third of the time of a large frame's edits.
    """
    _tune_allocator({_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 2**30})


def keep_freed_memory() -> None:
    """For training on a CPU. Call it before JAX looks for devices.

    XLA asks for one large block in each step. glibc hands such a block back to the system when it is freed, and
    getting its pages again takes a third of the step's CPU time. It can keep one only for the main thread.
    """
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.default_backend() == "cpu":
        _tune_allocator({_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1})


def _tune_allocator(options: dict[int, int]) -> None:
    """Unless the user has tuned it."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if not tuned and platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
