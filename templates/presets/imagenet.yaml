# Image classification: 224-pixel crops and a label
dataset:
  samples: 1281167
loaders:
  train:
    batch_size: 256
    num_workers: 8
    pin_memory: true
    collate: stack
    sample:
      image: 3x224x224 float32
      label: int64
