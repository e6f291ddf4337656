# Case B: every sample is kept in a list. No Docker flag helps; run train.py --clone, and delete keep.
version: 1
name: b-kept-list
image: ${TRAINRUN_IMAGE:-pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime}
command: python train.py
workdir: /workspace
mounts: [".:/workspace:ro"]
model_memory: 256m
sharing_strategy: file_system
dataset: { samples: 18000 }
loaders:
  train:
    batch_size: 50
    num_workers: 2
    collate: list
    sample:
      image: 3x8x8 uint8
      boxes: 2x4 float32
      labels: 2 int64
      image_id: int64
    keep: { batches: epoch }
outputs: { compose: compose.yaml }
