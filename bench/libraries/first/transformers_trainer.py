"""The Trainer, which evaluates every so many steps with larger batches."""

import datasets
import transformers

tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file="/data/tokenizer.json", pad_token="[PAD]")
dataset = datasets.load_dataset("json", data_files="/data/text.jsonl", split="train[:3000]")
splits = dataset.map(
    lambda rows: tokenizer(rows["text"], truncation=True, max_length=128), batched=True
).train_test_split(0.2)
config = transformers.BertConfig(
    vocab_size=3, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
)
arguments = transformers.TrainingArguments(
    "out",
    num_train_epochs=1,
    eval_strategy="steps",
    eval_steps=250,
    per_device_eval_batch_size=200,
    dataloader_num_workers=2,
    report_to=[],
)
model = transformers.BertForSequenceClassification(config)
transformers.Trainer(
    model, arguments, train_dataset=splits["train"], eval_dataset=splits["test"], processing_class=tokenizer
).train()
