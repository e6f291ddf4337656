"""Usage: tune_job.py JOB WORKERS PREFETCH [SECONDS]. With SECONDS, it prints its batches a second after a warm-up.

A sleep stands for storage in a sample, and for a GPU in a step.
"""

import itertools
import random
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

# Milliseconds of CPU and of waiting for a sample, then of CPU and of waiting for a step.
JOBS = {
    "cpu": (4, 0, 0, 10),
    "cpu_step": (1, 0, 25, 0),
    "storage": (0.1, 3, 0, 12),
    "far_storage": (0.1, 8, 0, 15),
    "stragglers": (0.1, 0.5, 0, 12),
    "step": (0.5, 0, 0, 50),
    "small_tensors": (0.05, 0, 0, 3),
    "stream": (0.5, 2, 0, 15),
}
job, workers, prefetch = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
sample_cpu, sample_wait, step_cpu, step_wait = JOBS[job]


def spend(cpu: float, wait: float) -> None:
    until = time.thread_time() + cpu / 1000
    while time.thread_time() < until:
        pass
    if wait:
        time.sleep(wait / 1000)


def sample(index: int) -> object:
    spend(sample_cpu, 60 if job == "stragglers" and random.Random(index).random() < 0.02 else sample_wait)
    return [torch.ones(4) for _ in range(8)] if job == "small_tensors" else torch.ones(3, 32, 32)


class Samples(Dataset):
    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> object:
        return sample(index)


class Stream(IterableDataset):
    def __iter__(self) -> object:
        return map(sample, itertools.count())


loader = DataLoader(
    Stream() if job == "stream" else Samples(),
    batch_size=16,
    num_workers=workers,
    collate_fn=list if job == "small_tensors" else None,
    **({"prefetch_factor": prefetch} if workers else {}),
)
began, timed_from, timed = time.perf_counter(), None, 0
for count, _batch in enumerate(loader, 1):
    spend(step_cpu, step_wait)
    now = time.perf_counter()
    if len(sys.argv) < 5 or count % max(1, workers):
        continue
    if timed_from is None and count >= workers * (prefetch + 1) and now - began > 0.3:
        timed_from, timed = now, count
    elif timed_from is not None and now - timed_from >= float(sys.argv[4]):
        print((count - timed) / (now - timed_from))
        break
