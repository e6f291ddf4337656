"""Reads batches as fast as it can, and prints the time at which each came.

Usage: throughput.py SECONDS MAPS. With MAPS, the process and its workers hold that many more mappings.
"""

import json
import mmap
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return torch.rand(3, 64, 64), index


def main(seconds: float, maps: int) -> None:
    held = [mmap.mmap(-1, 4096) for _ in range(maps)]
    batches = iter(DataLoader(Images(), batch_size=32, num_workers=2))
    for _ in range(200):
        next(batches)
    print("ready", len(held), flush=True)
    start, times = time.time(), []
    while time.time() < start + seconds:
        next(batches)
        times.append(time.time())
    print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
