"""Validation that keeps its inputs until the epoch's end, to log them."""

import lightning
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def images(split, size):
    return datasets.ImageFolder(
        f"/data/images/{split}", transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
    )


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.conv, self.outputs = torch.nn.Conv2d(3, 4, 3), []

    def training_step(self, batch, _):
        return torch.nn.functional.cross_entropy(self.conv(batch[0]).mean((2, 3)), batch[1])

    def validation_step(self, batch, _):
        self.outputs.append(batch)

    def on_validation_epoch_end(self):
        self.outputs.clear()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


train, val = (
    DataLoader(images("train", 48), 8, shuffle=True, num_workers=2),
    DataLoader(images("val", 192), 4, num_workers=2),
)
lightning.Trainer(max_epochs=2).fit(Model(), train, val)
