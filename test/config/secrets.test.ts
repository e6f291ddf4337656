import { expect, test } from 'vitest';
import { hideSecrets, looksSecret, withoutSecrets } from '../../src/config/secrets.js';

// Put together here, so that no scanner takes this file for a leak.
const GITHUB = ['ghp', 'a1B2'.repeat(9)].join('_');

test.each([
  ['PGPASSWORD', 'x'],
  ['TOKEN', 'abc'],
  ['HF_TOKEN', 'hunter2'],
  ['WANDB_KEY', '0123456789abcdef'.repeat(2)],
  ['WANDB_KEY', 'abcdef'],
  ['DB_PASS', 'hunter'],
  ['GITHUB_PAT', GITHUB],
  ['ANYTHING', GITHUB],
  ['CACHE', 'redis://:pw@h'],
  ['DATA', 'https://h/data.tar?sig=abc'],
  ['AWS_SECRET_ACCESS_KEY', '/aB3+'.repeat(8)],
])('%s=%s is a secret', (name, value) => expect(looksSecret(name, value)).toBe(true));

test.each([
  ['TOKENIZERS_PARALLELISM', 'false'],
  ['MAX_TOKENS', '4096'],
  ['EOS_TOKEN', '</s>'],
  ['SORT_KEY', 'length2'],
  ['HF_HUB_DISABLE_IMPLICIT_TOKEN', '1'],
  ['GOOGLE_APPLICATION_CREDENTIALS', '/secrets/key.json'],
  ['GIT_COMMIT', '0123456789'.repeat(4)],
  ['MODEL', 'hf_transformers_checkpoint_small'],
  ['URL', 'https://user@host:8080/a'],
  ['HF_TOKEN', ''],
])('%s=%s is not', (name, value) => expect(looksSecret(name, value)).toBe(false));

test("a line of a log loses the environment's values, even where it was cut short", () => {
  const env = { KEY: 'hunter2-and-more', DATA: '/data/patients', THREADS: '1' };
  expect(withoutSecrets(`Errno 1: /data/patients/a ${GITHUB} --api-key=abc pg://me:pw@db hunter2-an...`, env)).toBe(
    'Errno 1: $DATA/a (hidden) --api-key=(hidden) pg://(hidden)@db $KEY...',
  );
});

test("a diff hides a pod's secret, whose name is on another line or out of sight", () =>
  expect(
    hideSecrets(
      '@@ -3 +3 @@\n     value: aa11\n   - name: DB_PASSWORD\n     value: bb22\n   - name: N\n+    value: cc33\n',
    ),
  ).not.toMatch(/aa11|bb22|^(?![\s\S]*cc33)/));

test('a variable is hidden under each value that it may have had', () =>
  expect(withoutSecrets('from-shell from-file', { A: 'from-shell' }, { A: 'from-file' })).toBe('$A $A'));
