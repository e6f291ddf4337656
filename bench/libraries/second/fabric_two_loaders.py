"""Lightning Fabric, with labelled and unlabelled batches side by side."""

import itertools

import lightning
import torch
from torchvision import datasets, transforms


def loader(split, batch):
    images = datasets.ImageFolder(
        f"/data/images/{split}", transforms.Compose([transforms.Resize((96, 96)), transforms.ToTensor()])
    )
    return torch.utils.data.DataLoader(images, batch, shuffle=True, num_workers=2)


fabric, model = lightning.Fabric(accelerator="cpu"), torch.nn.Conv2d(3, 4, 4, stride=4)
model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), 0.1))
labelled, unlabelled = fabric.setup_dataloaders(loader("val", 4), loader("train", 12))
for _ in range(2):
    for (known, _labels), (unknown, _unused) in zip(itertools.cycle(labelled), unlabelled):
        fabric.backward(model(known).mean() + model(unknown).mean())
        optimizer.step()
