# Video clips: 16 frames of 224 pixels and a label
dataset:
  samples: 240000
loaders:
  train:
    batch_size: 16
    num_workers: 8
    pin_memory: true
    collate: stack
    sample:
      clip: 3x16x224x224 float32
      label: int64
