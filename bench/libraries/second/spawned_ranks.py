"""Two ranks from mp.spawn, of which only the first validates."""

import torch
import torch.distributed as dist
from torchvision import datasets, transforms


def images(split, size):
    return datasets.ImageFolder(
        f"/data/images/{split}", transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
    )


def main(rank):
    dist.init_process_group("gloo", init_method="file:///tmp/ranks", rank=rank, world_size=2)
    model, data = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(3, 4, 3)), images("train", 64)
    for batch, _ in torch.utils.data.DataLoader(
        data, 8, sampler=torch.utils.data.DistributedSampler(data), num_workers=1
    ):
        model(batch).mean().backward()
    if rank == 0:
        for batch, _ in torch.utils.data.DataLoader(images("val", 192), 50, num_workers=1):
            batch.mean()
    dist.barrier()


if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2)
