"""A language model that slices its batches from a mapped file, with no DataLoader."""

import numpy as np
import torch

tokens = np.memmap("/data/tokens.bin", dtype=np.uint16, mode="r")
model = torch.nn.Sequential(torch.nn.Embedding(8000, 128), torch.nn.Linear(128, 8000))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(40):
    starts = torch.randint(len(tokens) - 128, (8,))
    batch = torch.stack([torch.from_numpy(tokens[start : start + 128].astype(np.int64)) for start in starts])
    torch.nn.functional.cross_entropy(model(batch).flatten(0, 1), batch.flatten()).backward()
    optimizer.step()
