"""The cores that this process may use. A cluster's job often has only some of the machine's."""

import os


def allowed_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))
