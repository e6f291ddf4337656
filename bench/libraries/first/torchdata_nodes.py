"""A pipeline of nodes with worker processes, and no DataLoader."""

import time

import torch
from torchdata import nodes


def load(_):
    return torch.rand(3, 128, 128)


source = nodes.ParallelMapper(
    nodes.IterableWrapper(range(3000)), load, num_workers=2, method="process", multiprocessing_context="fork"
)
for batch in nodes.Loader(nodes.Prefetcher(nodes.Batcher(source, 32), prefetch_factor=4)):
    torch.stack(batch).mean()
    time.sleep(0.05)
