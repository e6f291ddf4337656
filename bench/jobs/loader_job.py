"""A real DataLoader job, shaped by a JSON argument, that drives every queue to its worst case.

The first sample of an epoch is slow, so later batches pile up in the main process, and one step
stalls until the workers have nothing left to do.
"""

import collections
import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed
import torch.multiprocessing
from torch.utils.data import DataLoader, Dataset

JOB = json.loads(sys.argv[1])
Spec = dict[str, Any]
torch.multiprocessing.set_sharing_strategy(JOB["sharing_strategy"])


def settle() -> None:
    """Waits until /dev/shm has stopped changing and no other process is running."""
    quiet, last = 0, -1
    deadline = time.time() + 30
    while quiet < 8 and time.time() < deadline:
        time.sleep(0.05)
        free = os.statvfs("/dev/shm").f_bfree
        quiet = quiet + 1 if free == last and not siblings_busy() else 0
        last = free


def siblings_busy() -> bool:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat") as stat, open(f"/proc/{pid}/cmdline") as command:
                if int(pid) != os.getpid() and stat.read().split()[2] in "RD" and "peaks.py" not in command.read():
                    return True
        except OSError:
            continue
    return False


class Synthetic(Dataset):
    def __init__(self, spec: Spec, cache: Any, index: list[tuple[str, int]]) -> None:
        self.spec, self.cache, self.index = spec, cache, index

    def __len__(self) -> int:
        return int(self.spec["samples_per_rank"])

    def __getitem__(self, position: int) -> dict[str, Any]:
        if position == 0 and self.spec["num_workers"]:
            settle()
        if self.index:
            path, _ = self.index[position * 7919 % len(self.index)]  # Shuffled. Touching an object copies its page.
            assert path
        return {field["name"]: self.field(field) for field in self.spec["fields"]}

    def field(self, field: Spec) -> Any:
        tensors = [torch.ones(field["shape"], dtype=getattr(torch, field["dtype"])) for _ in range(field["count"])]
        return tensors[0] if field["count"] == 1 else tensors


def as_list(samples: list[Spec]) -> Spec:
    return {name: [sample[name] for sample in samples] for name in samples[0]}


def own_stack(samples: list[Spec]) -> Spec:
    return {name: torch.stack(values) for name, values in as_list(samples).items()}


def make_loader(spec: Spec, cache: Any, index: list[tuple[str, int]]) -> DataLoader:
    options: Spec = {}
    if spec["num_workers"]:
        options = {
            "prefetch_factor": spec["prefetch_factor"],
            "persistent_workers": spec["persistent_workers"],
            "multiprocessing_context": JOB["start_method"],
        }
    collate = {"stack": None, "list": as_list, "custom": own_stack}[spec["collate"]]
    dataset = Synthetic(spec, cache, index)
    return DataLoader(dataset, spec["batch_size"], num_workers=spec["num_workers"], collate_fn=collate, **options)


def make_cache() -> Any:
    if JOB["cache"] == "none" or (JOB["cache"] == "shared" and os.environ.get("RANK", "0") != "0"):
        return None
    if JOB["cache"] == "shared":
        return torch.empty(0, dtype=torch.uint8).set_(torch.UntypedStorage._new_shared(JOB["size"])).fill_(1)
    cache = torch.ones(JOB["size"], dtype=torch.uint8)
    return cache.numpy() if JOB["stored_as"] == "arrays" else cache


class Loop:
    """One `for batch in loader` of a script, with the variables that outlive it."""

    def __init__(self, spec: Spec, loader: DataLoader) -> None:
        self.spec, self.loader = spec, loader
        self.keep = spec.get("keep") or {"batches": 0, "fields": []}
        self.kept: collections.deque[Any] = collections.deque()
        self.batch = None

    def epoch(self) -> Iterator[bool]:
        """Yields at each step whether it stalled."""
        window = self.keep["batches"]
        if window == "epoch":
            self.kept.clear()
        in_flight = self.spec["num_workers"] * self.spec["prefetch_factor"]
        stalls = {0, max(0, len(self.loader) - in_flight - 1), len(self.loader) - 1}
        for step, batch in enumerate(self.loader):
            self.batch = batch
            if step in stalls:
                settle()
            yield step == 0
            self.kept.append([batch[name] for name in self.keep["fields"]])
            if window != "epoch" and len(self.kept) > window:
                self.kept.popleft()


def train() -> None:
    if JOB["ranks"] > 1:
        torch.distributed.init_process_group("gloo")
    model = torch.ones(JOB["model_bytes"], dtype=torch.uint8)
    if JOB.get("idle"):
        time.sleep(0.5)
        return
    cache = make_cache()
    index = [(f"/data/train/n{n % 1000:08d}/n{n % 1000:08d}_{n}.JPEG", n % 1000) for n in range(JOB["index_entries"])]
    first, *others = (Loop(spec, make_loader(spec, cache, index)) for spec in JOB["loaders"])

    def evaluate() -> None:
        for loop in others:
            collections.deque(loop.epoch(), maxlen=0)

    for _ in range(JOB["epochs"]):
        for stalled in first.epoch():
            if stalled and JOB["ranks"] > 1:
                torch.distributed.barrier()
            if stalled and JOB["overlap"]:
                evaluate()
        if not JOB["overlap"]:
            evaluate()
    print("finished with a model of", model.numel(), "bytes")


def spawned(rank: int) -> None:
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(JOB["ranks"]), MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    train()


if __name__ == "__main__":
    if JOB["ranks"] > 1 and "RANK" not in os.environ:
        torch.multiprocessing.spawn(spawned, nprocs=JOB["ranks"])
    else:
        train()
