// Runs the commands that must be quick, then saves what V8 compiled for them.
const { mkdtempSync, rmSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { filename, run, script, source } = require('../bin/trainrun.cjs');

const CONFIG = `
image: \${IMAGE:-example}
command: python train.py
mounts: [".:/workspace"]
env: { A: "1" }
gpus: 1
name: a
version: 1
workdir: /w
model_memory: 1g
host: { nofile_max: 20000 }
outputs: { compose: compose.yaml }
dataset: { samples: 1000 }
loaders:
  train: { batch_size: 8, num_workers: 2, pin_memory: true, sample: { image: 3x224x224 float32 } }
`;

async function warm() {
  const folder = mkdtempSync(join(tmpdir(), 'trainrun-'));
  const file = join(folder, 'trainrun.yaml');
  writeFileSync(file, CONFIG);
  for (const line of ['plan', 'plan --json --preset imagenet', 'emit flags', 'emit run', 'emit compose']) {
    if ((await run([...line.split(' '), '-f', file])) !== 0) throw new Error(`trainrun ${line} failed`);
  }
  rmSync(folder, { recursive: true });
  writeFileSync(`${filename}.cache`, Buffer.concat([source, script.createCachedData()]));
}

warm();
