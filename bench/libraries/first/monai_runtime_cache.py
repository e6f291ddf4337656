"""A cache that the workers fill, in shared memory, during the first epoch."""

import torch
from monai import transforms
from monai.data import CacheDataset, DataLoader

steps = [
    transforms.Lambda(lambda _: {"image": torch.rand(1, 48, 48, 48)}),
    transforms.RandSpatialCropd("image", (24, 24, 24)),
]
dataset = CacheDataset(range(1200), transforms.Compose(steps), runtime_cache="processes")
for _ in range(2):
    for batch in DataLoader(dataset, batch_size=2, shuffle=True, num_workers=2):
        batch["image"].mean()
