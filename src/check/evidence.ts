import { withoutMentions } from './mentions.js';
import { type Dockerfile, dockerfileOf, requirementsOf, scriptOf } from './nearby.js';
import { CODE, COMMANDS, IMAGES, NAMES, PACKAGES } from './signs.js';
import type { Evidence, Purpose, ReadFile, Subject } from './subject.js';

const because = (purpose: Purpose, why: string): Evidence => ({ purpose, why });
const OTHER = because('other', 'it does not train with PyTorch');

/** What a container is for. What it runs outranks what it is called, and that outranks what it has. */
export function evidenceOn(subject: Subject, read: ReadFile): Evidence {
  const evidence = firstEvidence(subject, read);
  const hasNoWorkers = COMMANDS.noWorkers.test(subject.command) && !COMMANDS.launcher.test(subject.command);
  const isInDoubt = evidence.purpose === 'trains' && (isOnlyATrial(subject) || hasNoWorkers);
  return isInDoubt ? { ...evidence, purpose: 'ml' } : evidence;
}

/** Its name says so, or all its code is in the command, and trains nothing. */
function isOnlyATrial({ name, owner, image, command }: Subject): boolean {
  if (isInline(command) || /^(sleep|tail|echo) [^;&]*$/.test(command)) return !trainsInline(command);
  return NAMES.trial.test(`${name} ${owner} ${image.replace(/^.*\/|:.*/g, '')}`) && !COMMANDS.training.test(command);
}

/** It runs a line of Python that trains nothing, as a smoke test does. */
export function isOneLiner({ command }: Subject): boolean {
  return isInline(command) && !trainsInline(command);
}

function isInline(command: string): boolean {
  return /python[\d.]* +(-u +)?-c\b/.test(command) && !/\w\.(py|sh)\b/.test(command);
}

function trainsInline(command: string): boolean {
  return CODE.trains.test(command) || / train\b/.test(command);
}

function firstEvidence(subject: Subject, read: ReadFile): Evidence {
  const { name, owner = '', gpus, byKind } = subject;
  // The registry's host says nothing of what an image holds, unless it is a GPU maker's.
  const image = subject.image.replace(/^(?!nvcr)[^/]*[.:][^/]*\//, '');
  if (byKind?.purpose === 'other' || IMAGES.tooling.test(image)) return OTHER;
  if (IMAGES.support.test(image) && !IMAGES.torch.test(image) && !COMMANDS.launcher.test(subject.command)) return OTHER;

  const dockerfile = dockerfileOf(subject, read);
  const command = withoutMentions(subject.command || (dockerfile?.isOwn ? dockerfile.command : ''));
  const framework = frameworkOf(subject, image, dockerfile, read);
  const fromCommand = byCommand(subject, command, framework, read);
  if (fromCommand) return fromCommand;
  if (framework === 'other' || NAMES.support.test(name)) return OTHER;
  if (byKind) return byKind;
  if (IMAGES.bare.test(image)) return because('unknown', 'nothing shows what it is for');

  const trainingName = [name, owner].find((one) => NAMES.training.test(one));
  const has = framework?.isSure ? framework.why : gpus ? 'it has a GPU' : undefined;
  const hint = has ?? (IMAGES.gpu.test(image) ? `its image is ${subject.image}` : undefined);
  if (IMAGES.server.test(image)) return because('serves', `its image is ${subject.image}`);
  if (trainingName && framework?.isSure && !command.match(/\w\.(py|sh)\b/))
    return because('trains', `it is called ${trainingName}, and ${framework.why}`);
  if (trainingName && (hint || framework))
    return because('ml', `it is called ${trainingName}, and ${hint ?? framework?.why}`);
  if (hint && (COMMANDS.server.test(command) || NAMES.server.test(`${name} ${owner}`))) return because('serves', hint);
  if (hint) return because('ml', hint);
  if (NAMES.onlyTraining.test(name)) return because('ml', `it is called ${name}`);
  return because('unknown', 'nothing shows what it is for');
}

/** PyTorch is in the image for sure, or only in the project around it. */
type Framework = { why: string; isSure: boolean } | 'other' | undefined;

function frameworkOf(subject: Subject, image: string, dockerfile: Dockerfile | undefined, read: ReadFile): Framework {
  if (IMAGES.torch.test(image))
    return { why: `its image is ${subject.image}`, isSure: !IMAGES.otherFramework.test(image) };
  if (IMAGES.otherFramework.test(image) || /\btensorflow\b/.test(`${subject.file} ${subject.command}`)) return 'other';
  const isOwn = dockerfile?.isOwn ?? false;
  if (dockerfile && (IMAGES.torch.test(dockerfile.base) || PACKAGES.torch.test(dockerfile.text)))
    return { why: `${dockerfile.file} has PyTorch`, isSure: isOwn };
  const requirements = requirementsOf(subject, read);
  const installs = isOwn && /\b(pip3?|uv|poetry|conda|mamba) /.test(dockerfile?.text ?? '');
  if (requirements && PACKAGES.torch.test(requirements.text))
    return { why: "the project's requirements have PyTorch", isSure: installs };
  const listed = `${isOwn ? dockerfile?.text : ''}\n${requirements?.text}`;
  return PACKAGES.otherFramework.test(listed) ? 'other' : undefined;
}

function byCommand(subject: Subject, command: string, framework: Framework, read: ReadFile): Evidence | undefined {
  const launcher = COMMANDS.launcher.exec(command)?.[0].trim();
  if (launcher) return because(COMMANDS.server.test(command) ? 'ml' : 'trains', `it runs ${launcher}`);
  if (COMMANDS.support.test(command) && !COMMANDS.work.test(command.replace(/setup\.py/g, ''))) return OTHER;

  const script = scriptOf(subject, command, read);
  const fromCode = byCode(script?.file.endsWith('.py') ? script.text : command, script?.file ?? 'its command');
  if (fromCode) return fromCode;
  const training = COMMANDS.training.exec(command)?.[0];
  const shell = script?.file.endsWith('.sh') ? withoutMentions(script.text.replace(/^\s*#.*/gm, '')) : '';
  const inner = COMMANDS.launcher.exec(shell)?.[0];
  // A start-up script may launch training in one branch of many.
  const isSure = training || !(/^\s*(if|case) /m.test(shell) || COMMANDS.server.test(shell));
  if (inner) return because(isSure ? 'trains' : 'ml', `${script?.file} runs ${inner.trim()}`);
  if (!training) return undefined;
  if (framework === 'other') return OTHER;
  // A large repository's requirements say little of one image in it.
  const isTorch = framework && (framework.isSure || subject.gpus || script);
  const besides = isTorch ? framework.why : subject.gpus ? 'it has a GPU' : undefined;
  return besides ? because('trains', `it runs ${training}, and ${besides}`) : because('ml', `it runs ${training}`);
}

function byCode(code: string, where: string): Evidence | undefined {
  const isTorch = CODE.torch.test(code);
  if (isTorch && CODE.trains.test(code)) {
    // Workers may still come from a module or a setting that is not seen here.
    const mayHaveWorkers = COMMANDS.training.test(where) && !/DataLoader\(/.test(code);
    return !CODE.sharesMemory.test(code) && !mayHaveWorkers
      ? because('ml', `${where} trains with PyTorch, though no workers show in it`)
      : because('trains', `${where} trains with PyTorch`);
  }
  if (CODE.server.test(code) && /\b(gradio|streamlit)\b/.test(code) && CODE.offersTraining.test(code))
    return because('ml', `${where} is an app that may start training`);
  if (CODE.server.test(code)) return isTorch ? because('serves', `${where} serves a model`) : OTHER;
  return !isTorch && CODE.otherFramework.test(code) && !/torch/.test(code) ? OTHER : undefined;
}
