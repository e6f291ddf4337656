"""What the kernel says that this process uses, and stalls that let its queues fill."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

LONGEST_STALL = 5.0
# For long enough that the sampler beside the container sees it.
HOLD = 0.35


def shm_used() -> int:
    shm = os.statvfs("/dev/shm")
    return (shm.f_blocks - shm.f_bfree) * shm.f_frsize


def kibibytes(path: str) -> dict[str, int]:
    with open(path) as file:
        rows = [line.split() for line in file]
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows if row[-1:] == ["kB"]}


def private_memory(pid: int) -> int:
    with contextlib.suppress(OSError, KeyError):
        status = kibibytes(f"/proc/{pid}/smaps_rollup")
        return min(status["Private_Dirty"], status["Anonymous"])
    return 0


def usage_of_family() -> dict[str, int]:
    """This process and its children together: a cache may be in a worker, or in a multiprocessing Manager."""
    usage = {"shm": shm_used(), "memory": 0, "nofile": 0, "maps": 0}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            if os.getpid() not in (int(pid), int(stat.read().rpartition(b")")[2].split()[1])):
                continue
            usage["memory"] += private_memory(int(pid))
            usage["nofile"] += len(os.listdir(f"/proc/{pid}/fd"))
            with open(f"/proc/{pid}/maps", "rb") as maps:
                usage["maps"] += maps.read().count(b"\n")
    return usage


def wait_for_full_queue(iterator: Any) -> None:
    """Does what a slow step does: the workers deliver all that they were asked for."""
    deadline = time.monotonic() + LONGEST_STALL
    while hasattr(iterator, "_workers") and time.monotonic() < deadline:
        if iterator._data_queue.qsize() >= iterator._tasks_outstanding:
            time.sleep(0.03)  # A batch is counted a moment before it is sent.
            return
        time.sleep(0.01)


def wait_for_still_shm() -> None:
    """The same for a queue of the script's own."""
    deadline, before = time.monotonic() + LONGEST_STALL, -1
    while time.monotonic() < deadline and before != shm_used():
        before = shm_used()
        time.sleep(1)
