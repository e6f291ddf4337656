import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parse as parseDotenv } from 'dotenv';
import { readText } from '../base/files.js';
import { attempt, BadValue, error, type Finding, failure, TrainrunError, warning } from '../base/finding.js';
import { sourceKind } from '../config/mount.js';
import { parseImage } from '../config/schema.js';
import { expandVariables, type Variables } from '../config/variables.js';
import type { ContainerSpec } from '../targets/spec.js';
import { requireImage } from '../targets/target.js';

export interface Surroundings {
  folder: string;
  home: string;
  variables: Variables;
  remote: boolean;
}

export type ResolvedSpec = ContainerSpec & { image: string };

/** Does what a shell or Compose would: fills in variables, reads env files and makes paths absolute. */
export function resolveSpec(
  spec: ContainerSpec,
  { folder, home, variables, remote }: Surroundings,
): { spec: ResolvedSpec; findings: Finding[] } {
  const findings: Finding[] = [];
  const absolute = (path: string): string =>
    sourceKind(path) === 'absolute'
      ? path
      : resolve(
          folder,
          path.replace(/^~(?=$|[/\\])/, () => home),
        );

  const mounts = spec.mounts.map((mount) => {
    const written = expandVariables(mount.source, variables);
    if (sourceKind(written) === 'volume') return { ...mount, source: written };
    const source = absolute(written);
    if (remote && sourceKind(written) !== 'absolute') {
      findings.push(
        warning(
          'remote_mount',
          `the engine is on another machine, so ${written} means ${source} there, not here`,
          'copy the files to that path, or use a named volume',
        ),
      );
    } else if (!remote && (written === '' || !existsSync(source))) {
      findings.push(
        error(
          'mount',
          `the mount source ${source} does not exist`,
          `create it, or correct the mount on ${mount.target}`,
        ),
      );
    }
    return { ...mount, source };
  });
  const missing = findings.filter(({ severity }) => severity === 'error');
  if (missing.length > 0) throw new TrainrunError(missing);

  const fromFiles = spec.envFiles.map((file) => envFile(readText(absolute(file)).text, variables));
  const own = Object.entries(spec.env).map(([name, value]) => [name, value ?? variables[name] ?? null] as const);
  for (const [name, value] of own) {
    if (value === null)
      findings.push(
        warning('env_unset', `${name} is taken from your environment, where it is not set`, `export ${name}`),
      );
  }

  const image = attempt(() => parseImage(expandVariables(requireImage(spec), variables)));
  if (image instanceof BadValue) throw failure('config', image.message, image.fix);
  const env = Object.assign({}, ...fromFiles, Object.fromEntries(own));
  return {
    spec: { ...spec, image, mounts, env, envFiles: [], user: spec.user && expandVariables(spec.user, variables) },
    findings,
  };
}

/** As Compose reads one: a bare name comes from the caller, and ${NAME} is filled in except inside single quotes. */
function envFile(text: string, variables: Variables): Record<string, string> {
  const values: Record<string, string> = {};
  for (const [, name = ''] of text.matchAll(/^[ \t]*(\w+)[ \t]*\r?$/gm))
    if (variables[name] !== undefined) values[name] = variables[name];
  const literal = new Set(
    Array.from(text.matchAll(/^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*'/gm), (match) => match[1]),
  );
  for (const [name, value] of Object.entries(parseDotenv(text))) {
    const filled = (whole: string, braced?: string, fallback?: string, bare?: string): string =>
      whole === '$$' || whole === '\\$'
        ? '$'
        : variables[braced ?? bare ?? ''] || values[braced ?? bare ?? ''] || fallback || '';
    values[name] = literal.has(name)
      ? value
      : value.replace(/\$\$|\\\$|\$\{(\w+)(?::?-([^}]*))?\}|\$([A-Za-z_]\w*)/g, filled);
  }
  return values;
}
