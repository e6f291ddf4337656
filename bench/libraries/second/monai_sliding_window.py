"""Volumes cached on disk, a loader with a thread in front, and inference window by window."""

import torch
from monai import transforms
from monai.data import DataLoader, PersistentDataset, ThreadDataLoader
from monai.inferers import sliding_window_inference


def dataset(count, *more):
    load = transforms.Lambda(lambda row: {"image": torch.rand(1, 64, 64, 48 + 8 * (row["id"] % 5))})
    return PersistentDataset([{"id": index} for index in range(count)], transforms.Compose([load, *more]), "cache")


model = torch.nn.Conv3d(1, 8, 3, padding=1)
for batch in ThreadDataLoader(
    dataset(240, transforms.RandSpatialCropd("image", (32, 32, 32))), batch_size=2, num_workers=2, buffer_size=8
):
    model(batch["image"]).mean().backward()
with torch.no_grad():
    for batch in DataLoader(dataset(12), batch_size=1, num_workers=2):
        sliding_window_inference(batch["image"], (32, 32, 32), 4, model)
