"""Returns each document as lists of word numbers. torch.tensor(document) would travel as one tensor."""

from torch.utils.data import DataLoader, Dataset


class Documents(Dataset):
    def __len__(self):
        return 32

    def __getitem__(self, index):
        return [[index] * 80 for _ in range(21)]


if __name__ == "__main__":
    steps = sum(1 for _ in DataLoader(Documents(), batch_size=4, num_workers=2))
    print(f"finished {steps} steps")
