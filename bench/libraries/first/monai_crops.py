"""Random crops from cached volumes, and whole volumes for validation."""

import torch
from monai import transforms
from monai.data import CacheDataset, DataLoader, MetaTensor

keys = ["image", "label"]


def load(_):
    return {
        "image": MetaTensor(torch.rand(1, 64, 64, 64)),
        "label": MetaTensor((torch.rand(1, 64, 64, 64) > 0.99).float()),
    }


base = [transforms.Lambda(load), transforms.ScaleIntensityd("image")]
crops = [transforms.RandCropByPosNegLabeld(keys, "label", (32, 32, 32), num_samples=4), transforms.RandFlipd(keys)]
train = DataLoader(
    CacheDataset(range(160), transforms.Compose(base + crops)), batch_size=2, shuffle=True, num_workers=3
)
val = DataLoader(CacheDataset(range(30), transforms.Compose(base)), batch_size=1, num_workers=2)
model = torch.nn.Conv3d(1, 1, 3, padding=1)
for epoch in range(2):
    for batch in train:
        (model(batch["image"]) - batch["label"]).abs().mean().backward()
    if epoch % 2 == 1:
        with torch.no_grad():
            errors = [(model(batch["image"]) - batch["label"]).mean().item() for batch in val]
