import { check } from '../../src/check/check.js';
import { repair } from '../../src/check/repair.js';
import { plan } from '../../src/index.js';

/** Files in memory, each named by the user. With `walked`, they were found in a tree. */
export function request(files, { job, walked = false, ...more } = {}) {
  const config = job && { file: 'trainrun.yaml', job, plan: plan(job) };
  return {
    files: Object.keys(files).filter((name) => !/\.env$|\.py$|Dockerfile$|requirements/.test(name)),
    isNamed: () => !walked,
    configOf: () => config,
    read: (path) => files[path],
    env: {},
    ...more,
  };
}

export const found = (files, more) => check(request(files, more)).findings.map(({ code, line }) => `${code}:${line}`);
export const fixed = (files, more) => ({ ...files, ...Object.fromEntries(repair(request(files, more))) });

/** What a walk says of /dev/shm and the like, with the mention of nofile left out. */
export const verdicts = (files, more) =>
  check(request(files, { walked: true, ...more }))
    .findings.filter(({ code }) => code !== 'nofile')
    .map(({ severity, code, file, line }) => `${severity} ${code} ${file}:${line}`);
