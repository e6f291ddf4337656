# Two machines with one rank each. job.yaml tells torchrun on each where the other is.
version: 1
name: two-nodes
image: ${TRAINRUN_IMAGE:-pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime}
command: torchrun train.py
workdir: /workspace
mounts: [".:/workspace:ro"]
nodes: 2
model_memory: 512m
dataset: { samples: 64 }
loaders:
  train:
    batch_size: 8
    num_workers: 1
    sample: { number: int64 }
outputs: { kubernetes: job.yaml }
