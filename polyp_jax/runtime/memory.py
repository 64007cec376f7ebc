"""Room on the GPU for the models of other frameworks."""

import os


def share_gpu_memory() -> None:
    """Make JAX take GPU memory as it needs it, and not three quarters at the start, unless the user has chosen.

    JAX reads this when it first looks for devices, so call it before that.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
