"""A data module on two ranks, with persistent workers, and a test at the end."""

import lightning
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def loader(split, size, batch):
    images = datasets.ImageFolder(
        f"/data/images/{split}", transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
    )
    return DataLoader(images, batch, shuffle=split == "train", num_workers=2, persistent_workers=True)


class Data(lightning.LightningDataModule):
    def train_dataloader(self):
        return loader("train", 48, 8)

    def val_dataloader(self):
        return loader("val", 96, 16)

    def test_dataloader(self):
        return loader("val", 192, 24)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)

    def training_step(self, batch, _):
        return torch.nn.functional.cross_entropy(self.conv(batch[0]).mean((2, 3)), batch[1])

    def validation_step(self, batch, index):
        self.log("loss", self.training_step(batch, index), sync_dist=True)

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


model, trainer = Model(), lightning.Trainer(max_epochs=2, devices=2, strategy="ddp", num_sanity_val_steps=0)
trainer.fit(model, Data())
trainer.test(model, Data())
