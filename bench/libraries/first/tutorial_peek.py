"""A look at one batch, whose iterator lives on, and then training."""

import torch
from torchvision import datasets, transforms

images = datasets.ImageFolder(
    "/data/images/train", transforms.Compose([transforms.Resize((128, 128)), transforms.ToTensor()])
)
loader = torch.utils.data.DataLoader(images, batch_size=16, shuffle=True, num_workers=3)
examples = iter(loader)
shown, _ = next(examples)
model = torch.nn.Conv2d(3, 4, 3, stride=4)
for _ in range(2):
    for batch, labels in loader:
        torch.nn.functional.cross_entropy(model(batch).mean((2, 3)), labels).backward()
