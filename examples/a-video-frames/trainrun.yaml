# Case A: one batch of frames is larger than the whole of Docker's default /dev/shm.
version: 1
name: a-video-frames
image: ${TRAINRUN_IMAGE:-pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime}
command: python train.py
workdir: /workspace
mounts: [".:/workspace:ro"]
model_memory: 256m
dataset: { samples: 1024 }
loaders:
  train:
    batch_size: 128
    num_workers: 2
    sample: { frame: 3x224x224 float32 }
outputs: { compose: compose.yaml }
