# Case E, scaled down: nested lists of numbers, each of which the default collate makes a tensor.
version: 1
name: e-nested-lists
image: ${TRAINRUN_IMAGE:-pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime}
command: python train.py
workdir: /workspace
mounts: [".:/workspace:ro"]
model_memory: 256m
dataset: { samples: 32 }
loaders:
  train:
    batch_size: 4
    num_workers: 2
    sample:
      words: { shape: [], dtype: int64, count: 1680 }   # 21 sentences of 80 words
outputs: { compose: compose.yaml }
