"""Training by steps, with an evaluation every 300 on a loader that is built then."""

import torch
from torchvision import datasets, transforms


def loader(split, size, batch):
    images = datasets.ImageFolder(
        f"/data/images/{split}", transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
    )
    return torch.utils.data.DataLoader(images, batch, shuffle=split == "train", num_workers=2)


model, train, step = torch.nn.Conv2d(3, 3, 3, padding=1), loader("train", 48, 8), 0
while step < 600:
    for images, _ in train:
        (model(images + torch.randn_like(images)) - images).square().mean().backward()
        step += 1
        if step % 300 == 0:
            with torch.no_grad():
                losses = [model(images).mean().item() for images, _ in loader("val", 160, 50)]
