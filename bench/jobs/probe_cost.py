"""Run under `trainrun measure`: prints how much longer batches take with the probe than without.

The two take turns within one epoch, so that both see the same machine.
"""

import sys
import time

from throughput import Images
from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

ROUNDS, BATCHES = 150, 20


def cost(num_workers: int) -> float:
    probed = _BaseDataLoaderIter.__next__
    variants = [probed, probed.__wrapped__]
    batches = iter(DataLoader(Images(), batch_size=32, num_workers=num_workers))
    for _ in range(500):  # The probe stalls some of the first batches on purpose.
        next(batches)
    seconds = [0.0, 0.0]
    for turn in range(2 * ROUNDS):
        which = (turn + turn // 2) % 2
        start = time.perf_counter()
        for _ in range(BATCHES):
            variants[which](batches)
        seconds[which] += time.perf_counter() - start
    return seconds[0] / seconds[1] - 1


if __name__ == "__main__":
    print("cost", cost(int(sys.argv[1])))
