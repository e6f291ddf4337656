import * as z from 'zod/mini';
import { editorHints } from './leaves.js';
import { configSchema } from './schema.js';

/** The JSON Schema that editors use to complete trainrun.yaml, made from the validator itself. */
export function jsonSchema(): Record<string, unknown> {
  const generated = z.toJSONSchema(configSchema, {
    io: 'input',
    target: 'draft-7',
    override: (at) => Object.assign(at.jsonSchema, editorHints.get(at.zodSchema)),
  });
  return { title: 'trainrun.yaml', ...generated };
}
