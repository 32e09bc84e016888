"""How much memory this process has, and how much more it can get."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

# A container's limit and its statistics, with cgroups 2 and 1.
CGROUPS = {
    "/sys/fs/cgroup/memory.max": "anon",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes": "total_rss",
}


class Memory:
    """On Linux, as in any container. The process target brings its own."""

    def used(self) -> int:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) * mmap.PAGESIZE

    def room(self) -> int:
        rooms = [_number(Path("/proc/meminfo"), "MemAvailable:") * 1024]
        for file, name in ((Path(file), name) for file, name in CGROUPS.items()):
            if file.exists() and (limit := file.read_bytes().strip()).isdigit():
                rooms.append(int(limit) - _number(file.with_name("memory.stat"), name))
        return max(min(rooms), 0)


def _number(file: Path, name: str) -> int:
    found = re.search(rb"(?m)^%s +(\d+)" % name.encode(), file.read_bytes())
    return int(found[1]) if found else 0
