"""Loads a whole detection dataset into a Python list. With --clone, it keeps copies."""

import sys

import torch
from torch.utils.data import DataLoader, Dataset

# The usual advice for "Too many open files". It lifts that limit, and not the one on memory maps.
torch.multiprocessing.set_sharing_strategy("file_system")


class Detections(Dataset):
    def __len__(self):
        return 18_000

    def __getitem__(self, index):
        return {
            "image": torch.zeros(3, 8, 8, dtype=torch.uint8),
            "boxes": torch.zeros(2, 4),
            "labels": torch.zeros(2, dtype=torch.int64),
            "image_id": torch.tensor(index),
        }


if __name__ == "__main__":
    everything = []
    for batch in DataLoader(Detections(), batch_size=50, num_workers=2, collate_fn=list):
        for sample in batch:
            everything.append({k: v.clone() for k, v in sample.items()} if "--clone" in sys.argv else sample)
    print(f"finished {len(everything)} samples")
