"""What is known of one DataLoader, and of its batches that are still alive."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from _trainrun_batch import is_tensor, storage_bytes, storage_of, tensors_in

MOST_FOLLOWED = 32


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


class Retention:
    """Follows one field's storages with weak references, which keep nothing alive."""

    def __init__(self) -> None:
        self.followed: list[tuple[int, int, list[Any]]] = []
        self.peak = 0
        self.peak_at = 0
        self.carried = 0

    def follow(self, batch: int, stands_for: int, storages: list[Any]) -> None:
        weak = sys.modules["torch.multiprocessing.reductions"].StorageWeakRef
        chosen = [*storages[:: 1 + len(storages) // MOST_FOLLOWED], storages[-1]]
        self.followed.append((batch, stands_for, [weak(storage) for storage in chosen]))

    def count(self, latest: int) -> int:
        """Batches before the latest that are still alive. The loop's variable holds the latest in any case."""
        self.followed = [entry for entry in self.followed if not all(ref.expired() for ref in entry[2])]
        # A storage that comes again and again is one storage, not a leak.
        earlier = {refs[0].cdata: stands_for for batch, stands_for, refs in self.followed if batch < latest}
        # Batches that were not looked at count as their neighbours did, once several in a row have stayed.
        alive = sum(earlier.values()) if len(earlier) > 2 else len(earlier)
        if alive > self.peak:
            self.peak, self.peak_at = alive, latest
        return alive


class Loader:
    def __init__(self, loader: Any, site: tuple[Any, ...]) -> None:
        self.site = site
        self.batches = 0
        self.inspected_at = 0
        self.in_epoch = 0
        self.epochs = 0
        self.whole_epoch: int | None = None
        self.first_started: float | None = None
        self.iterator: weakref.ref[Any] | None = None
        self.fields: dict[str, dict[str, Any]] = {}
        self.retention: dict[str, Retention] = {}
        self.describe(loader)

    def describe(self, loader: Any) -> None:
        self.loader = weakref.ref(loader)
        self.dataset_id = id(loader.dataset)
        sampler = loader.batch_sampler
        self.batch_size = int(loader.batch_size or getattr(sampler, "batch_size", None) or 1)
        self.kind = (type(loader.dataset).__qualname__, self.batch_size, loader.num_workers)
        self.stacks = getattr(loader.collate_fn, "__name__", "") == "default_collate"
        inner = getattr(sampler, "sampler", loader.sampler)
        self.arguments = {
            "num_workers": loader.num_workers,
            "prefetch_factor": getattr(loader, "prefetch_factor", None) or 2,
            "pin_memory": bool(loader.pin_memory),
            "persistent_workers": bool(getattr(loader, "persistent_workers", False)),
            "dataset_length": length_of(loader.dataset),
            "length": self._length(loader),
            "default_collate": self.stacks,
            "shuffled": "Random" in type(inner).__name__ or getattr(inner, "shuffle", None) is True,
        }

    def _length(self, loader: Any) -> int | None:
        """len(loader) makes PyTorch remember an iterable dataset's length, and a custom sampler may shuffle in it."""
        if isinstance(loader.dataset, sys.modules["torch.utils.data.dataset"].IterableDataset):
            samples = length_of(loader.dataset)
            return None if samples is None else -(-samples // self.batch_size)
        with _RandomStateKept():
            return length_of(loader.sampler if loader.batch_sampler is None else loader.batch_sampler)

    def is_open(self) -> bool:
        """Whether its queue may hold batches."""
        iterator = self.iterator() if self.iterator else None
        alive = iterator is not None and not getattr(iterator, "_shutdown", False)
        return alive and self.in_epoch < (self.arguments["length"] or sys.maxsize)

    def census(self, latest: int) -> dict[str, int]:
        return {name: retention.count(latest) for name, retention in self.retention.items()}

    def inspect(self, batch: Any) -> None:
        self.census(self.batches - 1)
        fields: dict[str, dict[str, Any]] = {}
        storages: dict[str, list[Any]] = {}
        seen: set[int] = set()
        for name, tensor in tensors_in(batch, self.batch_size):
            if is_tensor(tensor):
                if tensor.device.type != "cpu" or str(tensor.layout) != "torch.strided":
                    continue
                storage = storage_of(tensor)
                if storage._cdata in seen:
                    continue
                seen.add(storage._cdata)
                storages.setdefault(name, []).append(storage)
                size, own = storage_bytes(storage), tensor.numel() * tensor.element_size()
            else:
                size = own = int(tensor.nbytes)
            field = fields.setdefault(name, {"count": 0, "bytes": -1})
            field["count"] += 1
            if size > field["bytes"]:
                dtype = str(tensor.dtype).replace("torch.", "")
                field.update(
                    bytes=size, own_bytes=own, shape=list(tensor.shape), dtype=dtype, array=not is_tensor(tensor)
                )
        self._merge(fields)
        # Without workers, any other collate may hand out the dataset's own tensors, which live on anyway.
        if self.arguments["num_workers"] or self.stacks:
            for name, found in storages.items():
                self.retention.setdefault(name, Retention()).follow(
                    self.batches, self.batches - self.inspected_at, found
                )
        self.inspected_at = self.batches

    def _merge(self, fields: dict[str, dict[str, Any]]) -> None:
        """Keeps the largest of each field. Of two batches that are laid out differently, it keeps the larger."""
        if not (fields.keys() <= self.fields.keys() or fields.keys() >= self.fields.keys()):
            self.fields = max(self.fields, fields, key=lambda some: sum(f["count"] * f["bytes"] for f in some.values()))
            return
        for name, field in fields.items():
            known = self.fields.get(name, field)
            self.fields[name] = {
                **max(known, field, key=lambda f: f["bytes"]),
                "count": max(known["count"], field["count"]),
            }

    def report(self) -> dict[str, Any]:
        kept = {
            name: {"peak": r.peak, "peak_at": r.peak_at, "carried": r.carried} for name, r in self.retention.items()
        }
        return {
            **self.arguments,
            "batch_size": self.batch_size,
            "batches": self.batches,
            "inspected_at": self.inspected_at,
            "epochs": self.epochs,
            "whole_epoch": self.whole_epoch,
            "fields": [{"name": name, **field, "kept": kept.get(name)} for name, field in self.fields.items()],
        }


class _RandomStateKept:
    """Undoes whatever the script's own code draws from the global generators."""

    def __enter__(self) -> None:
        owners = [
            ("random", "getstate", "setstate"),
            ("numpy.random", "get_state", "set_state"),
            ("torch", "get_rng_state", "set_rng_state"),
        ]
        loaded = [(sys.modules[name], get, put) for name, get, put in owners if name in sys.modules]
        self.saved = [(getattr(module, put), getattr(module, get)()) for module, get, put in loaded]

    def __exit__(self, *_: object) -> None:
        for put, state in self.saved:
            put(state)
