"""Shards that are shuffled and batched in the workers."""

import webdataset as wds
from torchvision import transforms

transform = transforms.Compose([transforms.RandomResizedCrop(96), transforms.ToTensor()])
dataset = wds.WebDataset("/data/shard-{0..3}.tar", shardshuffle=4).shuffle(500).decode("pil").to_tuple("jpg", "cls")
loader = wds.WebLoader(dataset.map_tuple(transform).batched(16), batch_size=None, num_workers=2)
for _ in range(2):
    for images, _labels in loader:
        images.mean()
