"""A loader whose position is saved with the checkpoint."""

import torch
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision import datasets, transforms

images = datasets.ImageFolder(
    "/data/images/train", transforms.Compose([transforms.Resize((128, 128)), transforms.ToTensor()])
)
loader = StatefulDataLoader(images, batch_size=16, shuffle=True, num_workers=3)
for _ in range(2):
    for step, (batch, _labels) in enumerate(loader):
        batch.mean()
        if step % 25 == 0:
            torch.save(loader.state_dict(), "loader.pt")
