"""A GAN that draws batches from an endless generator, five for each step."""

import torch
from torchvision import datasets, transforms

images = datasets.ImageFolder(
    "/data/images/train", transforms.Compose([transforms.Resize((96, 96)), transforms.ToTensor()])
)


def cycle(loader):
    while True:
        yield from loader


batches = cycle(torch.utils.data.DataLoader(images, 16, shuffle=True, num_workers=3, drop_last=True))
critic, fixed = torch.nn.Conv2d(3, 1, 4, stride=4), next(batches)[0]
for step in range(80):
    for _ in range(5):
        critic(next(batches)[0]).mean().backward()
    if step % 20 == 0:
        torch.save(fixed, "samples.pt")
