"""Reads 64 MiB batches with many workers. Its first step is slow, as a compile or a checkpoint is."""

import argparse
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Features(Dataset):
    def __len__(self):
        return 1536

    def __getitem__(self, index):
        return torch.ones(256, 1024)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--num-workers", type=int, default=6)
    parser.add_argument("--prefetch-factor", type=int, default=2)
    for step, _ in enumerate(DataLoader(Features(), **vars(parser.parse_args()))):
        if step == 0:
            time.sleep(2)
    print(f"finished {step + 1} steps")
