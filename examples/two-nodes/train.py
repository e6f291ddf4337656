"""Each rank sums its share of the numbers 0 to 63, and an all-reduce adds the shares."""

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

if __name__ == "__main__":
    dist.init_process_group("gloo")
    numbers = range(64)
    total = torch.zeros((), dtype=torch.int64)
    for batch in DataLoader(numbers, batch_size=8, num_workers=1, sampler=DistributedSampler(numbers)):
        total += batch.sum()
    dist.all_reduce(total)
    print(f"finished: rank {dist.get_rank()} of {dist.get_world_size()} has the total {total.item()}")
    dist.destroy_process_group()
