"""Two ranks whose loaders accelerate wraps, and whose predictions it gathers."""

# Run: torchrun --nproc-per-node 2 train.py
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def loader(split, batch):
    images = datasets.ImageFolder(
        f"/data/images/{split}", transforms.Compose([transforms.Resize((96, 96)), transforms.ToTensor()])
    )
    return DataLoader(images, batch, shuffle=split == "train", num_workers=2)


accelerator, model = Accelerator(cpu=True), torch.nn.Conv2d(3, 4, 3)
model, optimizer, train, val = accelerator.prepare(
    model, torch.optim.SGD(model.parameters(), 0.1), loader("train", 8), loader("val", 48)
)
for _ in range(2):
    for images, labels in train:
        accelerator.backward(torch.nn.functional.cross_entropy(model(images).mean((2, 3)), labels))
        optimizer.step()
    with torch.no_grad():
        results = [accelerator.gather_for_metrics((model(images).mean((2, 3)), labels)) for images, labels in val]
