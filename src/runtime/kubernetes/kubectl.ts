import type { Readable } from 'node:stream';
import { parseJson, valueAt } from '../../base/data.js';
import { error } from '../../base/finding.js';
import type { FindingCode } from '../../base/finding-codes.js';
import { printable } from '../../base/words.js';
import { hideSecrets } from '../../config/secrets.js';
import type { Variables } from '../../config/variables.js';
import { NOT_FOUND, type Result, runProgram } from '../cluster/program.js';
import { RuntimeError, type RuntimeErrorKind } from '../errors.js';
import type { KubeObject } from './objects.js';

const TIMEOUT_MS = 120_000;

/** The user's kubectl, held to one context and namespace even if their current ones change. */
export class Kubectl {
  private constructor(
    readonly env: Variables,
    readonly context: string,
    readonly namespace: string,
  ) {}

  static async open(env: Variables, context: string | undefined, namespace: string | undefined): Promise<Kubectl> {
    const words = ['kubectl', 'config', 'view', '--minify', '-o', 'json', ...(context ? [`--context=${context}`] : [])];
    const result = await runProgram(words, { env });
    const found = valueAt(parseJson(result.stdout), ['contexts', 0]);
    if (result.code === NOT_FOUND)
      throw failed(
        'refused',
        'no_cluster',
        'Kubernetes is reached through kubectl, which is not on PATH',
        'install kubectl',
        'no kubectl',
      );
    if (result.code !== 0 || !found) {
      const why = reasonIn(result);
      const fix =
        'kubectl config get-contexts lists those that you have; choose one with kubernetes.context or --context';
      throw failed('refused', 'no_cluster', `your kubeconfig names no cluster to use (${why})`, fix, why);
    }
    const usual = String(valueAt(found, ['context', 'namespace']) ?? 'default');
    return new Kubectl(env, String(valueAt(found, ['name'])), namespace ?? usual);
  }

  command(words: string[]): string[] {
    return ['kubectl', `--context=${this.context}`, `--namespace=${this.namespace}`, ...words];
  }

  /** With a stream for its input, it may take as long as that does. */
  async run(words: string[], input?: string | Readable): Promise<string> {
    const timeout = typeof input === 'object' ? undefined : TIMEOUT_MS;
    const result = await runProgram(this.command(words), { env: this.env, input, timeout });
    if (result.code !== 0) throw this.failureOf(result);
    return result.stdout;
  }

  async get(...words: string[]): Promise<KubeObject[]> {
    const found = parseJson(await this.run(['get', ...words, '--ignore-not-found', '-o', 'json'])) as
      | (KubeObject & { items?: KubeObject[] })
      | undefined;
    return found ? (found.items ?? [found]) : [];
  }

  /** Not `apply`, which would copy a Secret's values into an annotation. */
  async create(object: object): Promise<KubeObject> {
    return JSON.parse(await this.run(['create', '-f', '-', '-o', 'json'], JSON.stringify(object)));
  }

  failureOf(result: Omit<Result, 'stdout'>): RuntimeError {
    const why = reasonIn(result);
    const where = `the context ${this.context}`;
    if (
      /Unauthorized|must be logged in|provide credentials|getting credentials|(token|certificate) (has )?expired/i.test(
        why,
      )
    )
      return failed(
        'unreachable',
        'login',
        `your login to ${where} has expired, or is not accepted (${why})`,
        'log in again, as you do for kubectl',
        'the login has expired',
      );
    if (/AlreadyExists|object is being deleted/.test(why))
      return failed('conflict', 'name_taken', why, 'try again', why);
    if (/forbidden/i.test(why)) {
      const fix = `trainrun needs the rights of the role edit in ${this.namespace}: ask for them, or set kubernetes.namespace`;
      return failed('refused', 'no_permission', `you may not do that in ${where}: ${why}`, fix, why);
    }
    const isAway =
      /refused|no such host|timeout|timed out|Unable to connect|unreachable|connection reset|EOF|ServiceUnavailable|no route|http2/i;
    if (result.code === null || isAway.test(why))
      return failed(
        'unreachable',
        'no_cluster',
        `the cluster of ${where} does not answer (${why})`,
        'check the network or the VPN, and that kubectl get pods works',
        why,
      );
    return failed('refused', 'engine', `the cluster of ${where} refused: ${why}`, '', why);
  }
}

function reasonIn({ stderr, code }: Omit<Result, 'stdout'>): string {
  const lines = stderr.split('\n').filter((line) => line.trim() && !/^([EWI]\d{4} |Warning:)/.test(line));
  const text = lines
    .slice(-3)
    .join(' ')
    .replace(/^error: /i, '');
  return (
    hideSecrets(printable(text)).slice(0, 500) || (code === null ? 'no answer came' : `kubectl exited with ${code}`)
  );
}

function failed(kind: RuntimeErrorKind, code: FindingCode, message: string, fix: string, reason: string): RuntimeError {
  return new RuntimeError(kind, reason, error(code, message, fix));
}
