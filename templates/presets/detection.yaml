# Object detection: large images of varying size, with boxes
dataset:
  samples: 118287
loaders:
  train:
    batch_size: 8
    num_workers: 4
    pin_memory: true
    collate: list
    sample:
      image: 3x800x1333 float32
      boxes: 100x4 float32
      labels: 100 int64
      image_id: int64
