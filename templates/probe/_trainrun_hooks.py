"""Wraps PyTorch's DataLoader when the script imports it. The probe never imports torch itself."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from _trainrun_rank import Rank
    from _trainrun_tune import Tuner

LOADER_MODULE = "torch.utils.data.dataloader"


def install(home: str) -> None:
    sys.meta_path.insert(0, _Finder(home))
    _mark(home, "python")


def _mark(home: str, name: str, text: str = "") -> None:
    """Leaves a file that says how far the job got."""
    with contextlib.suppress(OSError), open(f"{home}/reports/{name}", "w") as file:
        file.write(text)


class _Finder:
    """Finds the module as Python would have, and patches it once it has run."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != LOADER_MODULE or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        loader: Any = spec and spec.loader
        with contextlib.suppress(Exception):
            run = loader.exec_module

            def run_and_patch(module: ModuleType) -> None:
                run(module)
                if module.__name__ == LOADER_MODULE:
                    self._patch(module)

            loader.exec_module = run_and_patch
        return spec

    def _patch(self, module: Any) -> None:
        _mark(self.home, "torch")
        sys.path.append(f"{self.home}/probe")
        try:
            from _trainrun_rank import Rank
            from _trainrun_work import time_workers

            rank = Rank(self.home, shortens=os.path.exists(f"{self.home}/shorten-epochs"))
            tunes = os.path.exists(f"{self.home}/tune")
            tuner = importlib.import_module("_trainrun_tune").Tuner(self.home, rank, module) if tunes else None
            _follow_iterators(module, rank, tuner)
            time_workers(module._utils, f"{self.home}/work", in_detail=tunes)
            _follow_pinning(module._utils.pin_memory, rank)
            _observe(importlib.import_module("multiprocessing.queues").Queue, "get", rank.guarded(rank.dequeued))
            _observe(importlib.import_module("queue").Queue, "get", rank.guarded(rank.handed_on))
        except Exception as fault:
            _mark(self.home, "failed", f"{type(fault).__name__} as it wrapped this PyTorch's DataLoader")
        finally:
            sys.path.pop()


def _follow_iterators(module: Any, rank: Rank, tuner: Tuner | None) -> None:
    """A subclass may replace all of DataLoader's own methods, and still builds on this iterator."""
    iterator = module._BaseDataLoaderIter
    fetch, next_index = iterator.__next__, iterator._next_index
    _observe(module.DataLoader, "__init__", rank.guarded(rank.built))
    _observe(iterator, "__init__", rank.guarded(rank.started))
    if tuner:
        _observe(iterator, "__init__", lambda one, loader: setattr(one, "_trainrun_loader", loader))
    _observe(iterator, "_reset", rank.guarded(rank.restarted))
    sampled, received, ended = rank.guarded(rank.sampled), rank.guarded(rank.received), rank.guarded(rank.ended)

    @functools.wraps(next_index)
    def _next_index(self: Any) -> Any:
        # The epoch ends as it would have, with the workers' last batches delivered.
        if rank.is_cut(self):
            raise StopIteration
        index = next_index(self)
        sampled(self, index)
        return index

    @functools.wraps(fetch)
    def __next__(self: Any) -> Any:
        if tuner and tuner.serves(self):
            return tuner.next_batch(self)
        asked_at = time.perf_counter()
        try:
            batch = fetch(self)
        except StopIteration:
            ended(self)
            raise
        received(self, batch, sys._getframe(1), asked_at)
        return batch

    iterator._next_index, iterator.__next__ = _next_index, __next__


def _follow_pinning(module: Any, rank: Rank) -> None:
    """The loop gets pinned copies, which no longer show what travelled."""
    pin, inside, pinned = module.pin_memory, threading.local(), rank.guarded(rank.pinned)

    @functools.wraps(pin)
    def pin_memory(data: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(inside, "batch", False):
            return pin(data, *args, **kwargs)
        inside.batch = True
        try:
            result = pin(data, *args, **kwargs)
        finally:
            inside.batch = False
        pinned(data, result)
        return result

    module.pin_memory = pin_memory


def _observe(owner: type, name: str, after: Callable[..., None]) -> None:
    """`after` gets the object, and the call's first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def observed(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        after(self, args[0] if args else kwargs.get("loader"))
        return result

    setattr(owner, name, observed)
