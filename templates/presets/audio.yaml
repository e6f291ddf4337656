# Speech: 30 seconds at 16 kHz and a transcript
dataset:
  samples: 281241
loaders:
  train:
    batch_size: 32
    num_workers: 4
    pin_memory: true
    collate: stack
    sample:
      waveform: 480000 float32
      transcript: 448 int64
