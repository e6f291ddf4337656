"""A streamed dataset with a shuffle buffer, trained for a number of steps."""

import datasets
import torch

stream = datasets.load_dataset("json", data_files=["/data/text.jsonl"] * 2, split="train", streaming=True).shuffle(
    seed=0, buffer_size=1000
)
stream = stream.map(lambda row: {"ids": torch.full((4096,), len(row["text"]))}, remove_columns=["text"])
for step, batch in enumerate(torch.utils.data.DataLoader(stream, batch_size=16, num_workers=2)):
    batch["ids"].sum()
    if step == 500:
        break
