"""Tokenising in several processes, then batches that are padded to their longest."""

import datasets
import torch
from transformers import DataCollatorWithPadding, PreTrainedTokenizerFast

tokenizer = PreTrainedTokenizerFast(tokenizer_file="/data/tokenizer.json", pad_token="[PAD]")
dataset = datasets.load_dataset("json", data_files="/data/text.jsonl", split="train")
dataset = dataset.map(lambda rows: tokenizer(rows["text"]), batched=True, num_proc=6, remove_columns=["text"])
loader = torch.utils.data.DataLoader(
    dataset, batch_size=16, shuffle=True, num_workers=2, collate_fn=DataCollatorWithPadding(tokenizer)
)
embedding = torch.nn.Embedding(3, 64)
for _ in range(2):
    for batch in loader:
        embedding(batch["input_ids"]).mean().backward()
