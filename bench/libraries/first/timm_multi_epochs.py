"""timm's loader whose workers run on from one epoch into the next."""

from timm.data import create_dataset, create_transform
from timm.data.loader import MultiEpochsDataLoader


def loader(split, batch):
    dataset = create_dataset("", f"/data/images/{split}", transform=create_transform(128))
    return MultiEpochsDataLoader(dataset, batch_size=batch, num_workers=3, shuffle=split == "train")


train, val = loader("train", 16), loader("val", 200)
for _ in range(2):
    for images, _labels in train:
        images.mean()
    for images, _labels in val:
        images.mean()
