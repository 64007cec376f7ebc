"""How much more memory this process may take, so that a large input is refused and the process is not killed."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")


def spare_memory() -> float:
    """In bytes, under the limits of `ulimit`, of a container or cluster job, and of the machine. Only Linux says."""
    if sys.platform != "linux":
        return math.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    address_space, resident, _, _, _, data, *_ = [page * int(n) for n in _text("/proc/self/statm").split()] or [0] * 6
    spare = [limit - resident for limit in (page * os.sysconf("SC_PHYS_PAGES"), *_group_limits())]
    for kind, used in ((resource.RLIMIT_AS, address_space), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            spare.append(limit - used)
    return max(min(spare), 0)


def _group_limits() -> Iterator[int]:
    """Those of this process's control group and of the groups above it, in both versions of the kernel's layout."""
    for line in _text("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents) if controllers in ("", "memory") else ():
            limit = _text(_GROUPS / controllers / folder / ("memory.limit_in_bytes" if controllers else "memory.max"))
            if limit.isdigit():
                yield int(limit)


def _text(path: Path | str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
