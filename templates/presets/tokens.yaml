# Language models: 2048 tokens, a mask and labels
dataset:
  samples: 1000000
loaders:
  train:
    batch_size: 16
    num_workers: 2
    pin_memory: true
    collate: stack
    sample:
      input_ids: 2048 int64
      attention_mask: 2048 int64
      labels: 2048 int64
