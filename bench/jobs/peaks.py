"""Runs a command and prints the container's peak use as a last line of JSON.

With --beside in place of a command, it samples the container whose PID namespace it has joined, until that ends,
prints each new peak, and now and then stalls the job as a slow step would.

It shares no code with trainrun's own sampler, so that the benchmark is an independent check.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

BESIDE = sys.argv[1:] == ["--beside"]
ROOT = "/proc/1/root" if BESIDE else ""
CGROUP = f"{ROOT}/sys/fs/cgroup/"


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
    shm = os.statvfs(f"{ROOT}/dev/shm")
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


def signal_all_but_workers(number: int) -> None:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(pid) not in (1, os.getpid()) and "pt_data_worker" not in read(f"/proc/{pid}/comm"):
                os.kill(int(pid), number)


def has_workers() -> bool:
    with contextlib.suppress(OSError):
        return any("pt_data_worker" in read(f"/proc/{pid}/comm") for pid in os.listdir("/proc") if pid.isdigit())
    return False


def beside() -> int:
    peaks, resume_at, stall_at = sample(True), 0.0, 0.0
    for turn in range(10**9):
        now = time.monotonic()
        if resume_at and now > resume_at:
            signal_all_but_workers(signal.SIGCONT)
            resume_at, stall_at = 0.0, now + 3
        elif not resume_at and now > stall_at and has_workers():
            signal_all_but_workers(signal.SIGSTOP)
            resume_at = now + 0.5
        higher = {name: max(value, peaks[name]) for name, value in sample(turn % 10 == 0).items()}
        if higher != peaks:
            peaks = higher
            print(json.dumps(peaks), flush=True)
        time.sleep(0.04)
    return 0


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
    sys.exit(beside() if BESIDE else main())
