"""Reject an allocation in advance if it exceeds the memory available to this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# Maps a controller's name, which is empty in cgroup v2, to its limit file, its usage file and the
# prefix of its hierarchical counters in memory.stat.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def check_memory(element_count: float, description: str, hint: str) -> None:
    """Raise MemoryError if `element_count` float64 values exceed the available memory.

    The message starts with `description`, which names the allocation, and ends with `hint`.
    """
    required_bytes = 8 * element_count
    free_bytes = min([psutil.virtual_memory().available, *_read_cgroup_free_bytes()])
    if required_bytes > free_bytes:
        raise MemoryError(
            f"{description} would require {required_bytes / 1e9:,.1f} GB, and "
            f"{free_bytes / 1e9:,.1f} GB is free. {hint}"
        )


def _read_cgroup_free_bytes() -> Iterator[int]:
    """Yield the bytes left under each limit of this process's cgroup and of its ancestors.

    psutil reports the host's memory, even in a container or a batch job.
    """
    memberships = _MEMBERSHIP_PATH.read_text().splitlines() if _MEMBERSHIP_PATH.exists() else []
    for _, controller, name in (line.split(":", 2) for line in memberships):
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, prefix = _CGROUP_FILES[controller]
        cgroup = Path(name.lstrip("/"))
        for directory in (_CGROUP_ROOT / controller / path for path in (cgroup, *cgroup.parents)):
            # A container mounts only its own cgroup, as the root; and "max" means no limit.
            with suppress(OSError, ValueError):
                limit = int((directory / limit_file).read_text())
                usage = int((directory / usage_file).read_text())
                lines = (directory / "memory.stat").read_text().splitlines()
                counters = dict(map(str.split, lines))
                # The usage includes the page cache, which the kernel reclaims on demand.
                page_cache = sum(
                    int(counters.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive")
                )
                yield max(limit - usage + page_cache, 0)
