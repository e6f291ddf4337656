"""Detection as torchvision's references do it: lists of images and targets, and predictions kept for the metric."""

import torch
from torchvision import datasets
from torchvision.transforms.functional import to_tensor


class Boxes(datasets.ImageFolder):
    def __getitem__(self, index):
        image, count = to_tensor(super().__getitem__(index)[0]), 1 + index % 7
        masks = torch.zeros(count, *image.shape[1:], dtype=torch.uint8)
        return image, {"boxes": torch.rand(count, 4), "masks": masks, "image_id": torch.tensor(index)}


def loader(split, batch):
    return torch.utils.data.DataLoader(
        Boxes(f"/data/images/{split}"),
        batch,
        shuffle=split == "train",
        num_workers=2,
        collate_fn=lambda samples: tuple(zip(*samples, strict=True)),
    )


train, test = loader("train", 4), loader("val", 1)
for _ in range(2):
    for images, _targets in train:
        sum(image.mean() for image in images)
    truths = [targets[0]["boxes"] for _, targets in test]
