// Bundles the command and the library into dist/, so that the package needs nothing else at run time.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));

/** Large libraries get files of their own, which are read only when a command needs them. */
const SEPARATE = ['inquirer', 'dockerode', 'tar-stream', 'diff', 'commander'];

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

const onFirstUse = (path) => `module.exports = new Proxy({}, { get: (_, key) => require('${path}')[key] });`;
const plugins = [
  // gRPC, ssh2 and build contexts: trainrun leaves ssh and building to the user's own programs.
  replace(/^(\.\/(session|buildkit|ssh)|tar-fs)$/, /dockerode|docker-modem/, () => 'module.exports = {};'),
  // Under DEBUG=*, the modem would print registry passwords and the job's environment.
  replace(/^debug$/, /docker-modem/, () => 'module.exports = () => () => {};'),
  // jsonc-parser's formatter, which is not used, builds a thousand strings as it loads.
  replace(/^\.\/string-intern$/, /jsonc-parser/, () => 'module.exports = {};'),
  // picocolors opens standard output as it loads, which takes longer than a plan.
  replace(/^picocolors$/, /output\.ts$/, onFirstUse),
];
const separately = {
  name: 'separately',
  setup: (bundler) =>
    bundler.onResolve({ filter: new RegExp(`^(${SEPARATE.join('|')})$`) }, ({ path }) => ({
      path: `../dist/${path}.cjs`,
      external: true,
    })),
};
const common = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'cjs',
  mainFields: ['module', 'main'],
  metafile: true,
  plugins,
  logLevel: 'warning',
};

const command = {
  ...common,
  entryPoints: ['src/cli/main.ts'],
  plugins: [...plugins, separately],
  define: { VERSION: JSON.stringify(version) },
  supported: { 'dynamic-import': false },
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'none',
  banner: { js: '(function (module, require) {' },
  footer: { js: '})' },
};
// plan, emit and fit get a bundle without the other commands: there is half as much to read.
const onlyQuick = replace(
  /\/commands\/(init|measure|up|runs|exec|verify|top|diagnose|check|completion)\.js$/,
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
      minify: true,
      keepNames: true,
    }),
  ),
  build({ ...common, entryPoints: ['src/index.ts'], outfile: 'dist/index.cjs' }),
  build({ ...common, entryPoints: ['src/index.ts'], outfile: 'dist/index.js', format: 'esm' }),
]);

// esbuild leaves regular expressions as they were written.
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
for (const file of ['dist/cli.cjs', 'dist/quick.cjs'])
  writeFileSync(file, readFileSync(file, 'utf8').replace(/[\u0080-\uffff]/g, escaped));

const packages = results
  .flatMap(({ metafile }) => Object.keys(metafile.inputs))
  .flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
const notices = [...new Set(packages)].sort().map((folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  const text = file
    ? readFileSync(join(folder, file), 'utf8')
    : JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).license;
  return `== ${folder.replace(/.*node_modules\//, '')}\n\n${text}`;
});
writeFileSync('dist/THIRD-PARTY-LICENSES.txt', notices.join('\n\n'));

const node = (...words) => execFileSync(process.execPath, words, { stdio: ['ignore', 'ignore', 'inherit'] });
node('node_modules/typescript/bin/tsc', '-p', 'tsconfig.types.json', '--noCheck');
// The second word makes bin/trainrun.cjs choose each bundle in turn.
for (const word of ['plan', 'up']) node('scripts/code-cache.cjs', word);
