"""Follows the loaders of one process, and writes what it learns to a file that trainrun fetches."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import sys
import time
import weakref
from typing import Any, Callable

from _trainrun_batch import held_by, is_tensor, storage_bytes, storage_of
from _trainrun_loader import Loader

# The first batches are always looked at. After that the probe has some seconds' credit, and a share of the time.
ALWAYS = 24
CREDIT = 0.05
DUTY = 0.005
REPORT_SECONDS = 1.0


class Rank:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._reset()
        os.register_at_fork(after_in_child=self._reset_in_child)
        atexit.register(self.guarded(self.write))

    def _reset(self) -> None:
        self.loaders: list[Loader] = []
        self.records: weakref.WeakKeyDictionary[Any, Loader] = weakref.WeakKeyDictionary()
        self.built_at: dict[Loader, float] = {}
        self.starting_now: Loader | None = None
        self.facts: dict[str, Any] = {"overlap": False, "memory": 0, "worker_memory": 0, "cache": {}, "faults": []}
        self.rest_until = 0.0  # The time by which the probe will have earned what it has spent.
        self.written_at = 0.0
        self.most_shared = 0

    def _reset_in_child(self) -> None:
        """A forked rank may iterate loaders that its parent built, and knows nothing else of it."""
        unused = [(loader, record) for loader, record in self.records.items() if record.first_started is None]
        self._reset()
        self.records.update(unused)

    def guarded(self, observer: Callable[..., None]) -> Callable[..., None]:
        def run(*args: Any) -> None:
            try:
                observer(*args)
            except Exception as fault:  # The message could hold data, so only its kind is kept.
                self.facts["faults"] = sorted({*self.facts["faults"], f"{type(fault).__name__} in {observer.__name__}"})

        return run

    def built(self, loader: Any, _: None) -> None:
        record = self.records[loader] = Loader(loader, _call_site())
        self.built_at[record] = time.monotonic()
        self.loaders.append(record)
        self.write()

    def starting(self, loader: Any) -> None:
        record = self.records.get(loader) or Loader(loader, ())
        if record.first_started is None:
            record = self._first_start(loader, record)
        for name, alive in record.census(record.batches).items():
            record.retention[name].carried = max(alive, record.retention[name].carried)
        record.in_epoch = 0
        record.epochs += 1
        self.starting_now = record

    def _first_start(self, loader: Any, record: Loader) -> Loader:
        built_at = self.built_at.pop(record, time.monotonic())
        earlier = next((old for old in self.loaders if _is_rebuilt(old, record, built_at)), None)
        if record not in self.loaders:
            self.loaders.append(record)
        if earlier is not None:
            self.loaders.remove(record)
            earlier.describe(loader)
        record = self.records[loader] = earlier or record
        record.first_started = record.first_started or time.monotonic()
        self.facts.setdefault("since", time.time())
        self.facts.setdefault("shm_before", _shm_used())
        self.facts["memory"] = max(self.facts["memory"], self._own_memory())
        if loader.num_workers:
            multiprocessing = sys.modules["multiprocessing"]
            # Asking without allow_none would fix the method, and a later set_start_method would fail.
            default = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
            context = loader.multiprocessing_context
            self.facts["start_method"] = context.get_start_method() if context else default
        if earlier is None:
            self.guarded(self._note_cache)(loader.dataset)
        return record

    def _note_cache(self, dataset: Any) -> None:
        for held in held_by(dataset):
            if not is_tensor(held):
                if held.flags.owndata or not hasattr(held, "filename"):  # A memory-mapped file is no cache.
                    self.facts["cache"][f"arrays {held.ctypes.data}"] = int(held.nbytes)
            elif held.device.type == "cpu":
                storage = storage_of(held)
                if f"tensors {storage._cdata}" not in self.facts["cache"]:
                    kind = "shared" if held.is_shared() else "tensors"
                    self.facts["cache"][f"{kind} {storage._cdata}"] = storage_bytes(storage)

    def started(self, loader: Any, iterator: Any) -> None:
        record = self.records[loader]
        record.iterator = weakref.ref(iterator)
        self.records[iterator] = record
        self.starting_now = None
        self.write()

    def sampled(self, iterator: Any, index: Any) -> None:
        record = self.records.get(iterator) or self.starting_now
        if record is not None and iterator._auto_collation and hasattr(index, "__len__"):
            record.batch_size = max(record.batch_size, len(index))

    def received(self, iterator: Any, batch: Any) -> None:
        record = self.records.get(iterator)
        if record is None:
            return
        record.batches += 1
        record.in_epoch += 1
        if record.in_epoch == record.arguments["length"]:  # A loop that knows the length may never ask for more.
            record.whole_epoch = max(record.in_epoch, record.whole_epoch or 0)
        start = time.monotonic()
        if start < self.rest_until and record.batches > ALWAYS:
            return
        spent = time.thread_time()
        if any(other is not record and other.is_open() for other in self.loaders):
            self.facts["overlap"] = True
        record.inspect(batch)
        if record.batches in (2, ALWAYS):
            self._note_workers(iterator)
        if record.batches <= 4 or start - self.written_at > REPORT_SECONDS:
            self.write()
        if record.batches > ALWAYS:
            self.rest_until = max(self.rest_until, start - CREDIT / DUTY) + (time.thread_time() - spent) / DUTY

    def ended(self, iterator: Any) -> None:
        record = self.records.get(iterator)
        if record is not None and record.iterator is not None:
            record.whole_epoch = max(record.in_epoch, record.whole_epoch or 0)
            record.iterator = None
            record.census(record.batches)
            self.write()

    def _note_workers(self, iterator: Any) -> None:
        for worker in getattr(iterator, "_workers", [])[:1]:
            with contextlib.suppress(OSError):
                status = _kibibytes(f"/proc/{worker.pid}/smaps_rollup")
                self.facts["worker_memory"] = max(
                    self.facts["worker_memory"], min(status["Private_Dirty"], status["Anonymous"])
                )

    def _own_memory(self) -> int:
        """The process's peak, less what is files or shared."""
        status = _kibibytes("/proc/self/status")
        self.most_shared = max(self.most_shared, status["RssShmem"])
        return max(status["RssAnon"], status["VmHWM"] - status["RssFile"] - self.most_shared)

    def write(self) -> None:
        if not self.loaders:
            return
        self.written_at = time.monotonic()
        self.facts["memory"] = max(self.facts["memory"], self._own_memory())
        cache = {"tensors": 0, "arrays": 0, "shared": 0}
        for key, size in self.facts["cache"].items():
            cache[key.split()[0]] += size
        report = {
            **self.facts,
            **_ranks(),
            "cache": cache,
            "until": time.time(),
            "sharing_strategy": sys.modules["torch.multiprocessing"].get_sharing_strategy(),
            "loaders": [record.report() for record in self.loaders if not self._was_replaced(record)],
        }
        path = os.path.join(self.folder, f"{os.getpid()}.json")
        with open(f"{path}.part", "w") as file:
            json.dump(report, file)
        os.replace(f"{path}.part", path)

    def _was_replaced(self, record: Loader) -> bool:
        """Frameworks build a loader again with a sampler of their own, and never iterate the first."""
        if record.first_started is not None:
            return False
        position = self.loaders.index(record)
        rivals = [other for at, other in enumerate(self.loaders) if at > position or other.first_started is not None]
        return any(other.dataset_id == record.dataset_id and other.kind == record.kind for other in rivals)


def _is_rebuilt(old: Loader, new: Loader, built_at: float) -> bool:
    if old.first_started is None or old.first_started > built_at or old.kind != new.kind or old.is_open():
        return False
    same_length = old.arguments["dataset_length"] == new.arguments["dataset_length"]
    return same_length or (old.site == new.site and old.loader() is None)


def _call_site() -> tuple[tuple[str, int], ...]:
    frames, frame = [], sys._getframe().f_back
    while frame is not None:
        frames.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(frames)


def _ranks() -> dict[str, int | None]:
    distributed = sys.modules.get("torch.distributed")
    ready = distributed is not None and distributed.is_available() and distributed.is_initialized()
    local = os.environ.get("LOCAL_WORLD_SIZE", "")
    return {
        "local_ranks": int(local) if local.isdigit() else None,
        "world": distributed.get_world_size() if distributed is not None and ready else None,
    }


def _shm_used() -> int:
    shm = os.statvfs("/dev/shm")
    return (shm.f_blocks - shm.f_bfree) * shm.f_frsize


def _kibibytes(path: str) -> dict[str, int]:
    with open(path) as file:
        rows = [line.split() for line in file]
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows if row[-1:] == ["kB"]}
