import { error } from '../base/finding.js';
import { UNKNOWN } from './shell-script.js';
import { at, type Format, type Place, type Setting, type Subject } from './subject.js';

export interface Argument extends Place {
  text: string;
  source: string;
}

/** The flags of docker run and podman run that take no value. Every other flag takes one. */
const SWITCHES =
  /^--(detach|interactive|tty|rm|rmi|init|privileged|publish-all|read-only|read-only-tmpfs|oom-kill-disable|no-healthcheck|no-hosts|sig-proxy|quiet|replace|help|disable-content-trust|use-api-socket|env-host|http-proxy|tls-verify)$/;
const SHORT: Record<string, string> = { m: '--memory', v: '--volume' };
const LIMIT_FLAG = /^--(shm-size|ipc|ulimit|pids-limit)(=|$)/;
/** Scripts have flags of these names too, so these count only straight after the image. */
const OTHER_FLAG = /^(--(gpus|memory|rm|runtime|volume|name)(=|$)|-(it|v)$)/;

/** Reads the arguments of docker run as Docker does, mistakes and all. */
export function subjectOfRun(given: Argument[], { file, line }: Place, format: Format): Subject {
  const subject: Subject = {
    file,
    line,
    format,
    name: 'this docker run',
    image: '',
    command: '',
    gpus: false,
    findings: [],
  };
  const rest = given.toReversed();
  for (let argument = rest.pop(); argument; argument = rest.pop()) {
    const { text, source } = argument;
    const isOptional = /^"?\$\{\w+:?\+/.test(source);
    if (text === '' || (isOptional && !/shm|ipc|ulimit/.test(source))) continue;
    if (!text.startsWith('-')) {
      const hasImage = format === 'script';
      const hidesFlags = /^\0+$/.test(text) && !(hasImage && isImage(source, rest.at(-1)?.text));
      if (hidesFlags) subject.hidden = source;
      if (hidesFlags || !hasImage) continue;
      subject.image = text.includes(UNKNOWN) ? source : text;
      break;
    }
    const [, name = '', attached] =
      /^(--[^=]*)(?:=(.*))?$/s.exec(text) ?? /^-[ditPq]*(.?)(?:=?(.+))?$/s.exec(text) ?? [];
    if (name === '' || name === '--' || SWITCHES.test(name)) continue;
    const value = attached === undefined ? rest.pop() : { ...argument, text: attached };
    if (value && attached === undefined && /^--[a-z]/.test(value.text)) {
      const flag = value.text.replace(/=.*/s, '');
      subject.findings.push(
        at(
          value,
          error(
            'flag_swallowed',
            `${text} takes the next word for its value, so ${flag} is never applied`,
            `give ${text} its value, or remove it`,
          ),
        ),
      );
    } else if (value) {
      apply(subject, SHORT[name] ?? name, { file: value.file, line: value.line, text: value.text });
    }
  }
  const command = rest.toReversed();
  subject.command = command.map(({ text }) => text).join(' ');
  command.forEach((argument, index) => {
    if (!LIMIT_FLAG.test(argument.text) && !(index === 0 && OTHER_FLAG.test(argument.text))) return;
    const message = `${argument.text.replace(/=.*/s, '')} comes after the image's name, so the program gets it and Docker does not`;
    subject.findings.push(at(argument, error('flag_after_image', message, `move it before ${subject.image}`)));
  });
  return subject;
}

/** Whether a variable that stands where flags may is the image, going by its name and by what follows it. */
function isImage(source: string, next: string | undefined): boolean {
  if (/arg|opt|flag|param|mount|\+|\[[@*]\]|\$\{?[@*]/i.test(source)) return false;
  if (next === undefined || /image|img|tag/i.test(source)) return true;
  return /^(\/\S+|\.\/\S+|python[\d.]*|(ba|z)?sh|torchrun|accelerate|deepspeed|jupyter|sleep|tail)$/.test(next);
}

function apply(subject: Subject, flag: string, value: Place & { text: string }): void {
  const { text } = value;
  const known = (part: string | undefined): Setting => ({
    ...value,
    text: part === '' || part?.includes(UNKNOWN) ? undefined : part,
  });
  if (flag === '--shm-size') subject.shm = known(text);
  if (flag === '--memory') subject.memory = known(text);
  if (flag === '--memory-swap') subject.swap = known(text);
  if (flag === '--pids-limit') subject.pids = known(text);
  if (flag === '--name' && text !== '' && !text.includes(UNKNOWN)) subject.name = text;
  if (flag === '--gpus' || (/^--(runtime|device)$/.test(flag) && /nvidia|kfd|\/gpu=/.test(text))) subject.gpus = true;
  if (flag === '--sysctl' && text.startsWith('vm.max_map_count')) subject.mapsSysctl = value;
  if (flag === '--ipc' && text.includes(UNKNOWN)) subject.unknownIpc = value;
  if (flag === '--ipc' && /^(host|container:)/.test(text))
    subject.otherShm = { ...value, what: text === 'host' ? 'host IPC' : 'shared IPC', isIpc: true };
  if (
    /^--(volume|mount|tmpfs)$/.test(flag) &&
    /(^|[:=])\/dev\/shm\/?($|[:,])/.test(
      flag === '--volume' ? text.replace(/^[^:]*/, '') : text.replace(/(source|src)=[^,]*/, ''),
    )
  ) {
    const size = /size=([^,]*)/.exec(text)?.[1];
    if (size) subject.shm = known(size);
    else subject.otherShm = { ...value, what: 'a mount on /dev/shm' };
  }
  if (flag !== '--ulimit') return;
  const [, name, soft, hard = soft] = /^(nofile|memlock|stack)=([^:]*)(?::(.*))?$/s.exec(text) ?? [];
  if (name === 'nofile') subject.nofileHard = known(hard);
  if (name === 'nofile' || name === 'memlock' || name === 'stack') subject[name] = known(soft);
  else if (text.startsWith(UNKNOWN) || text === 'host') subject.hidden = '--ulimit';
}
