// Bundles the command and the library into dist/. Reading one file starts several times faster than node_modules does.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { licenceNotices } from './licences.mjs';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));

/** Libraries that plan and emit do not need get files of their own, which are read on first use. */
const SEPARATE = ['inquirer', 'dockerode', 'debug', 'tar-stream', 'diff', 'cli-progress'];

/** Replaces the imports that match, and come from a matching file, with this source. */
function replace(filter, importer, contents) {
  const namespace = `replaced ${filter.source}`;
  return {
    name: namespace,
    setup(bundler) {
      bundler.onResolve({ filter }, (found) =>
        importer.test(found.importer) ? { path: found.path, namespace } : undefined,
      );
      bundler.onLoad({ filter: /./, namespace }, ({ path }) => ({ contents: contents(path), resolveDir: '.' }));
    },
  };
}

// These only save time. The source is tested without them, and behaves the same.
const onFirstUse = (path) => `module.exports = new Proxy({}, { get: (_, key) => require('${path}')[key] });`;
const shortcuts = [
  // gRPC, ssh2 and build contexts: trainrun leaves ssh and building to the user's own programs.
  replace(/^(\.\/(session|buildkit|ssh)|tar-fs)$/, /dockerode|docker-modem/, () => 'module.exports = {};'),
  // jsonc-parser's formatter, which is not used, builds a thousand strings as it loads.
  replace(/^\.\/string-intern$/, /jsonc-parser/, () => 'module.exports = {};'),
  // Each of these loads Node's streams, which takes longer than a plan.
  replace(/^picocolors$/, /output\.ts$/, onFirstUse),
  replace(/^node:child_process$/, /commander/, onFirstUse),
  replace(/^node:process$/, /commander/, () => 'module.exports = process;'),
];
const separately = (except) => ({
  name: 'separately',
  setup: (bundler) =>
    bundler.onResolve({ filter: new RegExp(`^(${SEPARATE.join('|')})$`) }, ({ path }) =>
      path === except ? undefined : { path: `../dist/${path}.cjs`, external: true },
    ),
});
const common = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'cjs',
  mainFields: ['module', 'main'],
  loader: { '.py': 'text' },
  metafile: true,
  logLevel: 'warning',
};

const command = {
  ...common,
  entryPoints: ['src/cli/main.ts'],
  plugins: [...shortcuts, separately()],
  define: { VERSION: JSON.stringify(version) },
  supported: { 'dynamic-import': false },
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'none',
  banner: { js: '(function (module, require) {' },
  footer: { js: '})' },
};
// plan, emit and fit get a bundle without the other commands: there is half as much to read.
const SLOWER = readdirSync('src/cli/commands').filter((file) => !/^(plan|emit|fit)\./.test(file));
const onlyQuick = replace(
  new RegExp(`/commands/(${SLOWER.join('|').replaceAll('.ts', '')})\\.js$`),
  /command-table/,
  () => '',
);

rmSync('dist', { recursive: true, force: true });
mkdirSync('dist');
const results = await Promise.all([
  build({ ...command, outfile: 'dist/cli.cjs' }),
  build({ ...command, outfile: 'dist/quick.cjs', plugins: [...command.plugins, onlyQuick], minifyIdentifiers: true }),
  ...SEPARATE.map((name) =>
    build({
      ...common,
      stdin: {
        contents: `const library = require('${name}'); module.exports = library.default ?? library;`,
        resolveDir: '.',
      },
      outfile: `dist/${name}.cjs`,
      plugins: [...shortcuts, separately(name)],
      minify: true,
      keepNames: true,
    }),
  ),
  build({ ...common, entryPoints: ['src/index.ts'], outfile: 'dist/index.cjs' }),
  build({ ...common, entryPoints: ['src/index.ts'], outfile: 'dist/index.js', format: 'esm' }),
]);

// bin/trainrun.cjs reads ASCII, and esbuild leaves regular expressions as they were written.
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
for (const file of ['dist/cli.cjs', 'dist/quick.cjs'])
  writeFileSync(file, readFileSync(file, 'utf8').replace(/[\u0080-\uffff]/g, escaped));

writeFileSync(
  'dist/THIRD-PARTY-LICENSES.txt',
  licenceNotices(results.flatMap(({ metafile }) => Object.keys(metafile.inputs))),
);

const node = (...words) => execFileSync(process.execPath, words, { stdio: ['ignore', 'ignore', 'inherit'] });
node('node_modules/typescript/bin/tsc', '-p', 'tsconfig.types.json', '--noCheck');
// The word makes bin/trainrun.cjs choose each bundle in turn.
for (const word of ['plan', 'up']) node('scripts/code-cache.cjs', word);
