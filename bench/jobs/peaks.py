"""Runs a command and prints the container's peak use as a last line of JSON.

It shares no code with trainrun's own sampler, so that the benchmark is an independent check.
"""

import json
import os
import subprocess
import sys
import time

CGROUP = "/sys/fs/cgroup/"


def read(path: str) -> str:
    with open(path) as file:
        return file.read()


def memory() -> int:
    """Everything charged to the container, less the file cache that the kernel can drop."""
    v2 = os.path.exists(CGROUP + "memory.current")
    used = CGROUP + ("memory.current" if v2 else "memory/memory.usage_in_bytes")
    before = int(read(used))
    stat = dict(line.split() for line in read(CGROUP + ("memory.stat" if v2 else "memory/memory.stat")).splitlines())
    return min(before, int(read(used))) - int(stat["active_file"]) - int(stat["inactive_file"])


def sample(with_maps: bool) -> dict[str, int]:
    shm = os.statvfs("/dev/shm")
    now = {"shm": (shm.f_blocks - shm.f_bfree) * shm.f_frsize, "memory": memory(), "nofile": 0, "maps": 0, "pids": 0}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if int(pid) != os.getpid():
                now["pids"] += len(os.listdir(f"/proc/{pid}/task"))
            now["nofile"] = max(now["nofile"], len(os.listdir(f"/proc/{pid}/fd")))
            if with_maps:
                now["maps"] = max(now["maps"], read(f"/proc/{pid}/maps").count("\n"))
        except OSError:
            continue  # The process ended.
    return now


def main() -> int:
    job = subprocess.Popen(sys.argv[1:])
    peaks = sample(True)
    turn = 0
    while job.poll() is None:
        turn += 1
        for name, value in sample(turn % 10 == 0).items():
            peaks[name] = max(peaks[name], value)
        time.sleep(0.01)
    print("\n" + json.dumps(peaks))
    return job.returncode


if __name__ == "__main__":
    sys.exit(main())
