// Usage: pin-release.mjs NAME [PACKAGE]. Writes down what a built package promises, in test/release/NAME.json.
// Run it once for a release, under .ci/rig/with-engines. The file is never edited afterwards.
import { existsSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CONFIGS, ENGINE_SESSION, SESSIONS } from '../test/release/cases.mjs';
import { emittedFor, flagsOf, playSession } from '../test/release/observe.mjs';

const [name, folder = '.'] = process.argv.slice(2);
const file = `test/release/${name}.json`;
if (!name || existsSync(file) || !process.env.TRAINRUN_TEST_DOCKER) {
  console.error('Give the name of a release that is not pinned yet, and run this under .ci/rig/with-engines.');
  process.exit(2);
}

const root = resolve(folder);
const library = await import(pathToFileURL(`${root}/dist/index.js`));
const played = async (session, engine) => ({ ...session, results: await playSession(root, session, engine) });
const sessions = [];
for (const session of SESSIONS) sessions.push(await played(session));

const pins = {
  flags: await flagsOf(root),
  exports: Object.keys(library),
  configs: CONFIGS.map((text) => ({ text, ...emittedFor(library, text) })),
  sessions,
  engineSession: await played(ENGINE_SESSION, process.env.TRAINRUN_TEST_DOCKER),
};
// A line for each case keeps the file small, and a diff of it readable.
const rows = (value) =>
  Array.isArray(value) ? `[\n${value.map((row) => JSON.stringify(row)).join(',\n')}\n]` : JSON.stringify(value);
const members = Object.entries(pins).map(([key, value]) => `"${key}": ${rows(value)}`);
writeFileSync(file, `{\n${members.join(',\n')}\n}\n`);
