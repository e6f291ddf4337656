"""Passes batches of 128 video frames from workers to the main process."""

import torch
from torch.utils.data import DataLoader, Dataset


class Frames(Dataset):
    def __len__(self):
        return 1024

    def __getitem__(self, index):
        return torch.full((3, 224, 224), float(index))


if __name__ == "__main__":
    frames = sum(len(batch) for batch in DataLoader(Frames(), batch_size=128, num_workers=2))
    print(f"finished {frames} frames")
