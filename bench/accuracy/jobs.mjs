// The benchmark's jobs, each as a trainrun.yaml. `batches` is the length of an epoch on one rank.

const image = { image: '3x224x224 float32', label: 'int64' };
const tiny = { x: '16 float32' };
const loader = (batch_size, num_workers, batches, sample, more = {}) => ({
  batch_size,
  num_workers,
  batches,
  sample,
  ...more,
});
const one = (...given) => ({ loaders: { train: loader(...given) } });
const two = (more) => ({ loaders: { train: loader(32, 4, 20, image, more), val: loader(32, 3, 10, image, more) } });
const many = (count) => ({ words: { shape: [8], dtype: 'int64', count } });

const CHOSEN = {
  images: ['new', one(32, 4, 24, image)],
  'images, old': ['old', one(32, 4, 24, image)],
  'one worker': ['old', one(64, 1, 8, image, { prefetch_factor: 1 })],
  'no workers': ['new', one(64, 0, 8, image)],
  'deep prefetch': ['new', one(16, 3, 40, image, { prefetch_factor: 8 })],
  'sixteen workers': ['old', one(8, 16, 80, tiny)],
  ImageNet: ['new', one(256, 8, 20, image)],
  video: ['old', one(4, 12, 28, { clip: '3x64x256x256 float32' })],
  volumes: ['new', one(4, 12, 28, { volume: '256x256x256 float32', mask: '256x256x256 uint8' })],
  'short epoch': ['new', one(64, 4, 2, image)],
  'train, then val': ['new', { ...two(), overlap: false }],
  'train, then val, persistent': ['old', { ...two({ persistent_workers: true }), overlap: false }],
  'val in mid-epoch': ['old', two()],
  'val in mid-epoch, persistent': ['new', two({ persistent_workers: true })],
  window: ['new', one(32, 4, 24, image, { keep: { batches: 6, across_epochs: true } })],
  'keeps labels': [
    'new',
    {
      ...one(
        2,
        2,
        1500,
        { volume: '1x37x37x37 float32', label: 'int64' },
        { keep: { batches: 'epoch', fields: ['label'] } },
      ),
      env: { MALLOC_MMAP_THRESHOLD_: 131072 },
    },
  ],
  'keeps everything': ['old', one(16, 2, 40, image, { keep: { batches: 'epoch' } })],
  'keeps lists, file_system': [
    'new',
    {
      ...one(50, 2, 120, { x: '4 float32', y: 'int64' }, { collate: 'list', keep: { batches: 'epoch' } }),
      sharing_strategy: 'file_system',
      epochs: 1,
    },
  ],
  detection: [
    'new',
    one(8, 4, 20, { image: '3x400x600 float32', boxes: '20x4 float32', labels: '20 int64' }, { collate: 'list' }),
  ],
  'nested lists': ['old', { ...one(16, 2, 10, many(1000)), epochs: 1 }],
  'lists of lists': ['new', { ...one(4, 4, 12, many(200), { collate: 'list' }), epochs: 1 }],
  'own collate': ['new', one(32, 4, 24, image, { collate: 'custom' })],
  file_system: ['old', { ...one(32, 4, 24, image), sharing_strategy: 'file_system' }],
  spawn: ['new', { ...one(32, 3, 16, image, { persistent_workers: true }), start_method: 'spawn' }],
  forkserver: ['old', { ...one(32, 3, 16, image), start_method: 'forkserver' }],
  'two ranks, torchrun': ['new', { ...one(32, 3, 16, image), ranks: 2, launcher: 'torchrun' }],
  'three ranks, mp.spawn': ['old', { ...one(16, 2, 12, image), ranks: 3 }],
  'RAM cache': ['old', { ...one(32, 2, 12, image), dataset: { cache: 'ram', size: '400m' } }],
  'shared cache': ['new', { ...one(32, 2, 12, image), dataset: { cache: 'shared', size: '400m' } }],
  'cached tensors, spawn': [
    'old',
    {
      ...one(32, 2, 12, image),
      dataset: { cache: 'ram', size: '300m', stored_as: 'tensors' },
      start_method: 'spawn',
      epochs: 1,
    },
  ],
  'cached arrays, spawn': [
    'new',
    {
      ...one(32, 2, 12, image),
      dataset: { cache: 'ram', size: '200m', stored_as: 'arrays' },
      start_method: 'spawn',
      epochs: 1,
    },
  ],
  'large index': ['old', { ...one(1000, 4, 400, tiny), indexed: true, epochs: 1 }],
  'large model': ['new', { ...one(32, 4, 24, image), model_bytes: 2 ** 30 }],
  'long epoch': ['new', { ...one(16, 2, 240, { x: '1024x256 float32' }), epochs: 1 }],
};

/** A small seeded generator (mulberry32), so that the random jobs are the same on every run. */
function generator(seed) {
  let state = seed;
  return (choices) => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return choices[Math.floor((((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32) * choices.length)];
  };
}

function drawn(pick) {
  const [workers, prefetch_factor] = [pick([1, 2, 3, 4, 6]), pick([1, 2, 3, 4])];
  const shapes = ['3x128x128 float32', '3x256x256 uint8', '80x1000 float16', '512 int64', '160000 float32', 'int64'];
  const sample = Object.fromEntries(['a', 'b', 'c'].slice(0, pick([1, 2, 3])).map((name) => [name, pick(shapes)]));
  const more = { prefetch_factor, collate: pick(['stack', 'stack', 'list']), persistent_workers: pick([false, true]) };
  const job = one(pick([8, 24, 64, 100]), workers, workers * prefetch_factor + pick([4, 12]), sample, more);
  return [
    pick(['new', 'old']),
    { ...job, sharing_strategy: pick(['file_descriptor', 'file_descriptor', 'file_system']) },
  ];
}

export function benchmarkJobs(seed) {
  const pick = generator(seed);
  const random = Array.from({ length: 8 }, (_, index) => [`random ${index + 1}`, drawn(pick)]);
  return [...Object.entries(CHOSEN), ...random].map(
    ([name, [torch, { launcher, indexed, model_bytes = 0, ...config }]]) => {
      const loaders = Object.entries(config.loaders).map(([key, { batches, ...rest }]) => [
        key,
        { ...rest, samples: batches * rest.batch_size * (config.ranks ?? 1) },
      ]);
      return {
        name,
        torch,
        launcher,
        indexed,
        model_bytes,
        config: { epochs: 2, ...config, loaders: Object.fromEntries(loaders) },
      };
    },
  );
}
