"""What a batch costs the worker that makes it. Each worker keeps its totals in a file of its own."""

from __future__ import annotations

import contextlib
import functools
import os
import struct
import time
from typing import Any, Callable, NamedTuple

LAYOUT = struct.Struct("5d")


class Work(NamedTuple):
    """Seconds. A worker's first batch is its warm-up, and is left out."""

    batches: float = 0
    wall: float = 0
    cpu: float = 0
    queued: float = 0  # Of `wall`, what was spent waiting for a core.
    all_cpu: float = 0  # With that of sending the batches.


def seconds_queued() -> float:
    with contextlib.suppress(OSError, IndexError), open("/proc/thread-self/schedstat", "rb") as file:
        return int(file.read().split()[1]) / 1e9
    return 0.0


def work_of(folder: str, pids: list[int]) -> list[Work]:
    found = []
    for pid in pids:
        with contextlib.suppress(OSError, struct.error), open(f"{folder}/{pid}", "rb") as file:
            found.append(Work(*LAYOUT.unpack(file.read())))
    return found


def time_workers(utilities: Any, folder: str, in_detail: bool) -> None:
    """`utilities` is torch.utils.data._utils."""
    meters: dict[int, _Meter] = {}

    def timed(fetch: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fetch)
        def timed_fetch(*args: Any) -> Any:
            if utilities.worker.get_worker_info() is None:
                return fetch(*args)
            meter = meters.get(os.getpid()) or meters.setdefault(os.getpid(), _Meter(folder, in_detail))
            before = meter.read()
            batch = fetch(*args)
            meter.add(before)
            return batch

        return timed_fetch

    for fetcher in (utilities.fetch._MapDatasetFetcher, utilities.fetch._IterableDatasetFetcher):
        fetcher.fetch = timed(fetcher.fetch)


class _Meter:
    def __init__(self, folder: str, in_detail: bool) -> None:
        self.in_detail = in_detail
        self.totals = [0.0] * 4
        self.warm_at: float | None = None
        self.fd: int | None = None
        with contextlib.suppress(OSError):
            self.fd = os.open(f"{folder}/{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)

    def read(self) -> tuple[float, ...]:
        return (0, time.perf_counter(), *((time.thread_time(), seconds_queued()) if self.in_detail else (0, 0)))

    def add(self, before: tuple[float, ...]) -> None:
        if self.warm_at is None or self.fd is None:
            self.warm_at = time.process_time()
            return
        self.totals = [total + now - then for total, now, then in zip(self.totals, self.read(), before)]
        self.totals[0] += 1
        with contextlib.suppress(OSError):
            os.pwrite(self.fd, LAYOUT.pack(*self.totals, time.process_time() - self.warm_at), 0)
