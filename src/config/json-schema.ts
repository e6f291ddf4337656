import { type JsonSchema, jsonOf } from './combinators.js';
import { configSchema } from './schema.js';

/** The JSON Schema that editors use to complete trainrun.yaml, made from the validator itself. */
export function jsonSchema(): JsonSchema {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'trainrun.yaml',
    ...jsonOf(configSchema),
    patternProperties: { '^x-': {} },
  };
}
