import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { quoteFor, readTyped } from '../../src/cli/command/typed-line.js';
import { Fleet, OUR_TOOLS } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const SCRIPT = fileURLToPath(new URL('../../conf/completion/salt.bash', import.meta.url));
const fleet = new Fleet();
let config: string;

beforeAll(async () => {
  const master = await fleet.master();
  const keys = ['minions/web1', 'minions/web2', 'minions/x$(echo y)', 'minions/w*', 'minions_pre/new'];
  writeTree(String(master.config.pki_dir), Object.fromEntries(keys.map((name) => [name, ''])));
  config = master.configDir;
});
afterAll(() => fleet.close());

/** Calls the function as bash does when Tab is pressed at the end of the line. */
function completions(line: string) {
  const script = `source "$0"; COMP_LINE=$1; COMP_POINT=\${#1}; _saltpan_complete "$2" "$3"; printf '%s\\n' "\${COMPREPLY[@]}"`;
  const args = [SCRIPT, line, `${OUR_TOOLS}/${line.split(' ')[0]}`, line.split(/[ =]/).at(-1) ?? ''];
  const env = { PATH: process.env.PATH, SALT_CONFIG_DIR: config };
  return execFileSync('bash', ['--norc', '-c', script, ...args], { env, encoding: 'utf8' })
    .split('\n')
    .filter(Boolean);
}

test.each([
  ['salt --batch-s', ['--batch-safe-limit', '--batch-safe-size']],
  ['salt --out=js', ['json']],
  ['salt -t 5 w', ['web1', 'web2']],
  ['salt -L web1,x', ['web1,x\\$\\(echo\\ y\\)']],
  ["salt 'web*' test.ec", ['test.echo']],
  ['salt-call --local state.apply pillare', ['pillarenv=']],
  ['salt-run state.orchestrate_s', ['state.orchestrate_show_sls', 'state.orchestrate_single']],
  ['salt-key -a n', ['new']],
  ['salt-cp web1 ', []],
])('%s', (line, expected) => {
  expect(completions(line)).toEqual(expected);
});

test('bash reads a completed word back as the text that it stands for, inside any quote', () => {
  const texts = fc.sample(fc.string({ unit: fc.constantFrom(...'a \'"\\$`(){}[]*?!#~;&|<>é') }), {
    seed: 6,
    numRuns: 200,
  });
  for (const quote of ['', "'", '"'] as const) {
    const typed = texts.map((text) => `${quote}x${quoteFor(quote, text)}${quote}`).join(' ');
    const expected = texts.map((text) => `x${text}`);
    const read = execFileSync('bash', ['--norc', '-c', `printf '%s\\n' ${typed}`], {
      encoding: 'utf8',
      cwd: fleet.dir,
    });
    expect(read.split('\n').slice(0, -1)).toEqual(expected);
    expect(readTyped(`${typed} `).words).toEqual(expected);
  }
});
