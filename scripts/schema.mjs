// Writes the JSON Schema for editors from the validator. A test fails while the committed one is stale.
import { writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const { outputFiles } = await build({
  entryPoints: ['src/config/json-schema.ts'],
  bundle: true,
  format: 'esm',
  platform: 'node',
  write: false,
});
const { jsonSchema } = await import(
  `data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString('base64')}`
);
writeFileSync('templates/trainrun.schema.json', `${JSON.stringify(jsonSchema(), null, 2)}\n`);
