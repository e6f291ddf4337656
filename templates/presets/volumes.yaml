# 3D scans: a 128-voxel cube and its mask
dataset:
  samples: 1000
loaders:
  train:
    batch_size: 2
    num_workers: 4
    pin_memory: true
    collate: stack
    sample:
      volume: 1x128x128x128 float32
      mask: 1x128x128x128 uint8
