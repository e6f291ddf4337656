/** Words that make a name a secret's, whatever its value. */
const SECRET_NAME =
  /(API_?KEY|(ACCESS|SECRET|PRIVATE|AUTH|LICENSE|ACCOUNT|SIGNING|ENCRYPTION|WANDB|HF|OPENAI|COMET|KAGGLE|NGC|AWS)_?KEY|SECRET|PASSWORD|PASSWD|PASSPHRASE|CONNECTION_STRING)$|(^|_)(?<!(EOS|BOS|PAD|UNK|SEP|CLS|MASK|STOP|START|END)_)TOKEN$|_(PASS|PWD|PAT)$/i;
/** Words that are also in the names of plain settings, such as SORT_KEY. */
const DOUBTFUL_NAME = /(^|_)(KEY|AUTH|CREDENTIALS?|CREDS|PASS|PW|DSN|WEBHOOK(_URL)?|COOKIE|SESSION)$/i;
const SETTING_NAME =
  /(^|_)(SORT|LABEL|TEXT|IMAGE|INPUT|OUTPUT|TARGET|DATA|METRIC|CACHE|PRIMARY|PARTITION|INDEX|ID|S3|OBJECT|PUBLIC)_KEY$/i;

/** The forms in which services hand secrets out. */
const SECRET_VALUE = new RegExp(
  [
    String.raw`\b(gh[pousr]_|github_pat_|glpat-|hf_|sk-|sk_live_|xox[abprs]-|wandb_v1_|nvapi-|dapi|pypi-|npm_|AIza)(?=[\w-]*[\dA-Z])[\w-]{20,}`,
    String.raw`\b(AKIA|ASIA)[A-Z\d]{16}\b`,
    String.raw`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+`,
    '-----BEGIN [A-Z ]*PRIVATE KEY-----',
    String.raw`(?<=://)[^\s/:@]*:[^\s/@]+(?=@)`,
    String.raw`(?<=[?&;](password|pwd|token|sig|signature|api_?key|access_token|AccountKey)=)[^\s&;]+`,
    String.raw`(?<=\b(Bearer|Basic) )(?=[\w.+/=-]*\d)[\w.+/=-]{16,}`,
    String.raw`(?<=hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+`,
  ].join('|'),
  'g',
);

/** Whether a value should be kept out of files, going by its name and by its shape. */
export function looksSecret(name: string, value: string): boolean {
  if (value === '') return false;
  if (value.search(SECRET_VALUE) >= 0) return true;
  // A switch, or the path of the file that holds the secret.
  if (
    /^(true|false|yes|no|none|\d{1,3}|(\.{0,2}|~)\/[\w./-]{0,30}[a-z]{3}[\w.-]{0,12})$/i.test(value) &&
    !/PASSW/i.test(name)
  )
    return false;
  return (
    SECRET_NAME.test(name) ||
    (DOUBTFUL_NAME.test(name) && !SETTING_NAME.test(name) && !value.startsWith('/') && /\d|.{16}/.test(value))
  );
}

/** Shorter values, such as 1 or true, would be found everywhere and give nothing away. */
const SHORTEST_HIDDEN = 6;

/** A line of a job's output without the values of its environment, or anything else that has the shape of a secret. */
export function withoutSecrets(text: string, ...envs: Record<string, string>[]): string {
  const hidden = envs
    .flatMap((env) => Object.entries(env))
    .filter(([name, value]) => value.length >= SHORTEST_HIDDEN || (value.length >= 3 && looksSecret(name, value)))
    .sort(([, a], [, b]) => b.length - a.length);
  return hidden
    .reduce(
      (rest, [name, value]) =>
        withoutCutValue(
          rest.replaceAll(value, () => `$${name}`),
          name,
          value,
        ),
      text,
    )
    .replace(SECRET_VALUE, '(hidden)')
    .replace(/\b([\w-]+)(=|": ?"|': ?')([^\s"',&]+)/g, (whole, name, between, value) =>
      !value.startsWith('$') && looksSecret(name.replaceAll('-', '_'), value) ? `${name}${between}(hidden)` : whole,
    );
}

/** A long line is cut short with three dots, which may be in the middle of a value. */
function withoutCutValue(text: string, name: string, value: string): string {
  const start = text.endsWith('...') ? text.lastIndexOf(value.slice(0, SHORTEST_HIDDEN)) : -1;
  return start >= 0 && value.startsWith(text.slice(start, -3)) ? `${text.slice(0, start)}$${name}...` : text;
}

/** Lines of a config, a Compose file or a script, without the value of any setting that looks secret. */
export function hideSecrets(text: string): string {
  return text
    .replace(/^([-+ ]* value: )(.+)/gm, (whole, key, value, at) => {
      // In a pod's env, the name has the line before, which a diff may have cut off.
      const before = text.slice(Math.max(0, at - 200), at);
      const name = /name: ["']?(\w+)["']?\r?\n$/.exec(before)?.[1] ?? (/@@\n$/.test(before) ? 'SECRET' : '');
      return looksSecret(name, value.replace(/^["']|["']$/g, '')) ? `${key}(hidden)` : whole;
    })
    .replace(
      /\b(\w+)(["']?(?:: +|=))("[^"\r\n]*"|'[^'\r\n]*'|[^\s,{}[\]$][^\r\n,}\]]*)/g,
      (whole, name, between, value) =>
        looksSecret(name, value.replace(/^["']|["']$/g, '')) ? `${name}${between}(hidden)` : whole,
    )
    .replace(SECRET_VALUE, '(hidden)');
}
