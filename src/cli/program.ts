import { Command } from 'commander';
import { failure } from '../base/finding.js';
import { type CommandSpec, ENGINE_FLAGS, type Flag, JOB_FLAGS } from './command-spec.js';
import { COMMANDS } from './command-table.js';
import type { Context } from './context.js';

/** The build puts package.json's version here. */
declare const VERSION: string;

const EXAMPLES = [
  'trainrun init',
  'trainrun up',
  'docker run $(trainrun emit flags --preset imagenet) my-image python train.py',
];

export function buildProgram(context: Context, words: string[], finished: (exitCode: number) => void): Command {
  const { out, err } = context.terminal;
  const program = new Command('trainrun')
    .description('Sizes, launches and explains PyTorch jobs in containers.')
    .version(VERSION)
    .option('-f, --file <file>', 'the config (default: trainrun.yaml here or above)')
    .option('--json', 'print the result as JSON')
    .exitOverride()
    .showHelpAfterError('(--help shows the flags, with examples)')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: (text) => out.write(text), writeErr: (text) => err.write(text) })
    .addHelpText('after', examples(EXAMPLES));

  // Setting up every command and flag takes longer than a plan, so those that this line cannot mean are left out.
  const named = COMMANDS.filter(({ usage }) => usage.split(' ')[0] === words[0]);
  const hasFlags = named.length === 0 || words.some((word) => word.startsWith('-'));
  for (const spec of named.length > 0 ? named : COMMANDS) {
    const command = program
      .command(spec.usage)
      .summary(spec.summary)
      .description(spec.about ?? spec.summary)
      .addHelpText('after', examples(spec.examples));
    if (spec.trailing)
      command
        .usage(`[options] ${spec.usage.replace(/^\S+ ?/, '')} [-- command...]`.replace('  ', ' '))
        .allowExcessArguments();
    if (hasFlags) addFlags(command, 'Options:', spec.flags ?? []);
    if (hasFlags && spec.job) addFlags(command, 'The job (these win over the file):', JOB_FLAGS);
    if (hasFlags && spec.engine) addFlags(command, 'The engine (default: the one that docker reaches):', ENGINE_FLAGS);
    command.action(async () => {
      const operands = operandsOf(spec, command, context.trailing);
      finished(await (await spec.load())(context, command.optsWithGlobals(), operands));
    });
  }
  return program;
}

function operandsOf(spec: CommandSpec, command: Command, trailing: string[] | undefined): string[] {
  if (!spec.trailing) return [...command.args, ...(trailing ?? [])];
  const stray = command.args.slice(command.registeredArguments.length);
  if (stray.length > 0)
    throw failure(
      'usage',
      `a command to run goes after --, not ${stray[0]} by itself`,
      `write trainrun ${command.name()} -- ${stray.join(' ')}`,
    );
  return command.args;
}

function addFlags(command: Command, heading: string, flags: Flag[]): void {
  command.optionsGroup(heading);
  for (const [names, help, repeatable] of flags) {
    if (repeatable)
      command.option(names, `${help} (repeatable)`, (value: string, earlier: string[] = []) => [...earlier, value]);
    else command.option(names, help);
  }
}

function examples(lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}
