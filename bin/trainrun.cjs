#!/usr/bin/env node
// Starts the bundle from V8's code cache, which saves most of a short command's time.
// V8 ignores a cache from another version of itself, and then only the speed is lost.
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { Script } = require('node:vm');

const root = join(__dirname, '..');
const filename = join(root, 'dist', ['plan', 'emit', 'fit'].includes(process.argv[2]) ? 'quick.cjs' : 'cli.cjs');

function read(path) {
  try {
    return readFileSync(path);
  } catch {
    return undefined;
  }
}

const source = read(filename);
if (!source) {
  console.error(`trainrun is not built: run npm install in ${root}`);
  process.exit(2);
}

// V8 compares only the source's length, so the cache file starts with the very source that it was made from.
const cache = read(`${filename}.cache`);
const cachedData = cache?.subarray(0, source.length).equals(source) ? cache.subarray(source.length) : undefined;

// The build wraps the bundle in a function, and writes it in ASCII.
const script = new Script(source.latin1Slice(), { filename, cachedData });
const bundle = { exports: {} };
script.runInThisContext()(bundle, require);

if (require.main === module) bundle.exports.main(process.argv.slice(2), root).then(process.exit);
else module.exports = { script, source, filename, run: (argv) => bundle.exports.main(argv, root) };
