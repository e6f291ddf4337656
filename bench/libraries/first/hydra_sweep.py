"""A sweep whose last trial has the largest batches."""

# Run: python train.py -m +batch_size=8,64
import hydra
import torch
from torchvision import datasets, transforms


@hydra.main(version_base=None)
def main(config):
    images = datasets.ImageFolder(
        "/data/images/train", transforms.Compose([transforms.Resize((128, 128)), transforms.ToTensor()])
    )
    loader = torch.utils.data.DataLoader(images, batch_size=config.batch_size, shuffle=True, num_workers=2)
    for _ in range(2):
        for batch, _labels in loader:
            batch.mean()


main()
