"""Wraps PyTorch's DataLoader when the script imports it. The probe never imports torch itself."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

LOADER_MODULE = "torch.utils.data.dataloader"
REPORTS = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "reports")


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    _mark("python")


def _mark(name: str) -> None:
    """Leaves an empty file that says how far the job got."""
    with contextlib.suppress(OSError), open(os.path.join(REPORTS, name), "a"):
        pass


class _Finder:
    """Finds the module as Python would have, and patches it once it has run."""

    searching = False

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
                    with contextlib.suppress(Exception):
                        _patch(module)

            loader.exec_module = run_and_patch
        return spec


def _patch(module: Any) -> None:
    from _trainrun_rank import Rank

    _mark("torch")
    rank = Rank(REPORTS)
    iterator = module._BaseDataLoaderIter
    _observe(module.DataLoader, "__init__", rank.guarded(rank.built))
    _observe(module.DataLoader, "__iter__", rank.guarded(rank.started), before=rank.guarded(rank.starting))
    _observe(iterator, "_next_index", rank.guarded(rank.sampled))
    fetch, received, ended = iterator.__next__, rank.guarded(rank.received), rank.guarded(rank.ended)

    @functools.wraps(fetch)
    def __next__(self: Any) -> Any:
        try:
            batch = fetch(self)
        except StopIteration:
            ended(self)
            raise
        received(self, batch)
        return batch

    iterator.__next__ = __next__


def _observe(owner: type, name: str, after: Callable[..., None], before: Callable[..., None] | None = None) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def observed(self: Any, *args: Any, **kwargs: Any) -> Any:
        if before is not None:
            before(self)
        result = original(self, *args, **kwargs)
        after(self, result)
        return result

    setattr(owner, name, observed)
