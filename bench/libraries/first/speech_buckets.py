"""Clips in order of length, so that the last batches are twenty times the first."""

import torch


class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 12000

    def __getitem__(self, index):
        return torch.zeros(16000 + 25 * index)


def pad(clips):
    return torch.nn.utils.rnn.pad_sequence(clips, batch_first=True)


for batch in torch.utils.data.DataLoader(Clips(), batch_size=8, num_workers=3, collate_fn=pad):
    batch.abs().max()
