"""How many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def _quotas(own_groups: Path, mount: Path) -> Iterator[float]:
    """In cores. A control group is bound by its parents too, as under systemd's slices."""
    for line in own_groups.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for group in (Path(name), *Path(name).parents):
            folder = mount / controllers / group.relative_to("/")
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = " ".join((folder / each).read_text() for each in files).split()
                if int(quota) > 0:
                    yield int(quota) / int(period)


def usable_cores(
    own_groups: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
) -> int:
    if not own_groups.exists():
        return os.cpu_count() or 1
    return math.ceil(min([len(os.sched_getaffinity(0)), *_quotas(own_groups, mount)]))
