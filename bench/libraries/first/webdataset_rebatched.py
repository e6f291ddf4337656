"""Endless resampled shards, shuffled once more across the workers."""

import webdataset as wds
from torchvision import transforms

transform = transforms.Compose([transforms.RandomResizedCrop(96), transforms.ToTensor()])
dataset = (
    wds.WebDataset("/data/shard-{0..3}.tar", resampled=True, shardshuffle=False).decode("pil").to_tuple("jpg", "cls")
)
loader = wds.WebLoader(dataset.map_tuple(transform).batched(16), batch_size=None, num_workers=2)
for images, _labels in loader.unbatched().shuffle(300).batched(16).with_epoch(400):
    images.mean()
