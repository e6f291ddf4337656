"""Graphs with several kinds of node, in batches of a varying count."""

from torch_geometric.datasets import FakeHeteroDataset
from torch_geometric.loader import DataLoader, DynamicBatchSampler

dataset = FakeHeteroDataset(
    num_graphs=800, num_node_types=3, num_edge_types=4, avg_num_nodes=100, avg_degree=4, avg_num_channels=64
)
for _ in range(2):
    for batch in DataLoader(
        dataset, batch_sampler=DynamicBatchSampler(dataset, max_num=1500, shuffle=True), num_workers=2
    ):
        sum(features.mean() for features in batch.x_dict.values())
