import type { Variables } from '../config/variables.js';
import type { Terminal } from './output/terminal.js';

/** What every command is given. */
export interface Context {
  cwd: string;
  env: Variables;
  templates: string;
  terminal: Terminal;
  /** The words after `--`, if there was one. */
  trailing: string[] | undefined;
}

export interface CommonOptions {
  file?: string;
  json?: boolean;
}

export interface EngineOptions extends CommonOptions {
  on?: string;
  context?: string;
  host?: string;
}

/** A command resolves to its exit code. */
export type Action<Options> = (context: Context, options: Options, operands: string[]) => Promise<number> | number;
