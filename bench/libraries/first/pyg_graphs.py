"""Graph classification, on graphs of many sizes."""

import torch
from torch_geometric.datasets import FakeDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, global_mean_pool

dataset = FakeDataset(num_graphs=2400, avg_num_nodes=100, num_channels=128, task="graph")
train = DataLoader(dataset[:2000], batch_size=16, shuffle=True, num_workers=2)
test = DataLoader(dataset[2000:], batch_size=128, num_workers=2)
conv = GCNConv(128, 10)
for _ in range(2):
    for data in train:
        logits = global_mean_pool(conv(data.x, data.edge_index), data.batch)
        torch.nn.functional.cross_entropy(logits, data.y).backward()
    with torch.no_grad():
        scores = [global_mean_pool(conv(data.x, data.edge_index), data.batch) for data in test]
