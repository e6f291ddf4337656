"""Self-supervised views of two sizes, and a feature bank for nearest neighbours after each epoch."""

import torch
from torchvision import datasets, transforms


def crop(size):
    return transforms.Compose([transforms.RandomResizedCrop(size), transforms.ToTensor()])


views = [crop(96)] * 2 + [crop(32)] * 4
train = torch.utils.data.DataLoader(
    datasets.ImageFolder("/data/images/train", lambda image: [view(image) for view in views]),
    16,
    shuffle=True,
    num_workers=3,
)
bank = torch.utils.data.DataLoader(datasets.ImageFolder("/data/images/train", crop(96)), 8, num_workers=2)
model = torch.nn.Conv2d(3, 16, 8, stride=4)
for crops, _ in train:
    sum(model(one).mean() for one in crops).backward()
with torch.no_grad():
    features = torch.cat([model(images).flatten(1) for images, _ in bank])
