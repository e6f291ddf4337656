# Case C: an evaluation keeps one small tensor from each batch, and each holds a file open.
version: 1
name: c-kept-indices
image: ${TRAINRUN_IMAGE:-pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime}
command: python train.py
workdir: /workspace
mounts: [".:/workspace:ro"]
model_memory: 256m
dataset: { samples: 3000 }
loaders:
  train:
    batch_size: 2
    num_workers: 2
    sample:
      volume: 1x37x37x37 float32
      index: int64
    keep: { batches: epoch, fields: [index] }
outputs: { compose: compose.yaml }
