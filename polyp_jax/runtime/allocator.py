"""Memory that a CPU reuses from one training step to the next."""

import ctypes
import platform

import jax

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # of glibc's malloc.h


def keep_freed_memory() -> None:
    """Call it before JAX looks for devices. It changes the whole process, so a command calls it and `train` does not.

    XLA asks for one large block in each step. glibc hands such a block back to the system when it is freed, and
    getting its pages again takes a third of the step's CPU time. It can keep one only for the main thread.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.default_backend() == "cpu":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
