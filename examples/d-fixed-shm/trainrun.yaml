# Case D, scaled down: /dev/shm cannot be changed. Run trainrun fit, and give its settings to train.py.
version: 1
name: d-fixed-shm
image: ${TRAINRUN_IMAGE:-pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime}
command: python train.py
workdir: /workspace
mounts: [".:/workspace:ro"]
model_memory: 256m
dataset: { samples: 1536 }
loaders:
  train:
    batch_size: 64
    num_workers: 6
    sample: { features: 256x1024 float32 }
limits: { shm: 256m }
outputs: { compose: compose.yaml }
