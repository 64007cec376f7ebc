"""Where JAX keeps compiled programs from one command to the next."""

import os
from pathlib import Path

_FOLDER = "JAX_COMPILATION_CACHE_DIR"


def choose_cache(several_hosts: bool = False) -> None:
    """JAX reads these variables when it is imported.

    Several hosts get only a cache that the user names. GPUs share the tuning of a program, so if process 0 alone found
    it in a cache, the others could wait for its part for ever.
    """
    if not several_hosts:
        home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
        os.environ.setdefault(_FOLDER, str(Path(home) / "polyp-jax"))
    if "://" in os.environ.get(_FOLDER, ""):  # XLA's own caches for a GPU would go there too, and cannot open a bucket
        os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    # Otherwise cuDNN's attention on several GPUs puts a memory address in the key, and no program is found again.
    os.environ.setdefault("JAX_REMOVE_CUSTOM_PARTITIONING_PTR_FROM_CACHE_KEY", "true")
