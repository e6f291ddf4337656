"""Cross-validation on a pandas table, with new loaders for each fold."""

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Subset


class Table(torch.utils.data.Dataset):
    frame = pd.DataFrame(np.random.rand(60_000, 300).astype(np.float32))

    def __len__(self):
        return len(self.frame)

    def __getitem__(self, index):
        return torch.tensor(self.frame.to_numpy()[index]), index % 2


model, folds = torch.nn.Linear(300, 2), np.array_split(np.arange(60_000), 3)
for held_out in folds:
    train = DataLoader(Subset(Table(), np.setdiff1d(np.arange(60_000), held_out)), 128, shuffle=True, num_workers=2)
    for rows, labels in train:
        torch.nn.functional.cross_entropy(model(rows), labels).backward()
    answers = torch.cat([labels for _, labels in DataLoader(Subset(Table(), held_out), 64, num_workers=2)])
