import { existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { STAT } from '../../src/protocol/file-questions.js';
import { LookAhead } from '../../src/tree/fileserver/look-ahead.js';
import { Fleet, type Node } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const fleet = new Fleet();
let master: Node;
let minion: Node;

beforeAll(async () => {
  ({
    master,
    minions: [minion],
  } = await fleet.running(['web1'], {}, { log_level_logfile: 'debug' }));
});
afterAll(() => fleet.close());

/** Applies an SLS, and gives the commands that the minion sent to the file server for it. */
async function requestsOf(sls: string) {
  const before = minion.logs().length;
  expect(await master.run('salt', 'web1', 'state.apply', sls)).toMatchObject({ status: 0 });
  return (
    minion
      .logs()
      .slice(before)
      .match(/(?<=answered )\w*(file|dir)\w*/g) ?? []
  );
}

function lookAhead(count: number) {
  let now = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const files = Array.from({ length: count }, (_, n) => ({ command: STAT, saltenv: 'base', path: `f${n}` }) as const);
  const batches: number[] = [];
  const askMany = async (asked) => {
    const batch = batches.push(asked.length);
    return asked.map(({ path }) => `${path} from ${batch}`);
  };
  const pass = (ms: number) => {
    now += ms;
  };
  return { files, batches, pass, ahead: new LookAhead({ largestBatch: 2048, askMany }, files) };
}

test("the last run's questions are asked at once, and again after a change or half a second", async () => {
  const { files, batches, pass, ahead } = lookAhead(1000);
  for (const file of files.slice(0, 100)) expect(await ahead.take(file)).toBe(`${file.path} from 1`);
  pass(500);
  expect(await ahead.take(files[0])).toBe('f0 from 2');
  expect(await ahead.take(files[100])).toBe('f100 from 2');
  ahead.forget();
  expect(await ahead.take(files[101])).toBe('f101 from 3');
  expect(batches.map((size) => Math.ceil(size / 16))).toEqual([63, 25, 1]);
});

test('a run that changes something at each step asks about a bounded number of files for each', async () => {
  const { files, batches, ahead } = lookAhead(1000);
  for (const file of files) {
    await ahead.take(file);
    ahead.forget();
  }
  expect(Math.max(...batches.slice(1))).toBeLessThanOrEqual(16);
});

test('a run asks about all its files together, the absent ones too, and sees each change', async () => {
  const numbers = Array.from({ length: 60 }, (_, n) => n);
  const out = join(fleet.dir, 'out');
  writeTree(fleet.states, {
    'many/init.sls': `include: [${numbers.map((n) => `.r${n}`)}]`,
    ...Object.fromEntries(
      numbers.flatMap((n) => [
        [`many/map${n}.jinja`, `{% set n = ${n} %}`],
        [`many/${n}.j2`, `\ufeff{{ grains.id }} ü ${n}`],
        [
          `many/r${n}.sls`,
          `{% from 'many/map${n}.jinja' import n %}\n${out}/{{ n }}:\n  file.managed: [makedirs: True, ` +
            `template: jinja, source: ['salt://many/own${n}.j2', 'salt://many/${n}.j2']]\nnop${n}: test.nop`,
        ],
      ]),
    ),
  });
  await requestsOf('many');
  // It is one request unless the machine is so busy that the run takes over half a second.
  expect((await requestsOf('many')).length).toBeLessThan(30);

  const changed = join(fleet.states, 'many/7.j2');
  for (const text of ['first', 'again']) {
    const { atime, mtime } = statSync(changed);
    writeFileSync(changed, text);
    utimesSync(changed, atime, mtime);
    writeTree(fleet.states, { 'many/own8.j2': `own ${text}` });
    await requestsOf('many');
    expect([7, 8].map((n) => readFileSync(join(out, `${n}`), 'utf8').trim())).toEqual([text, `own ${text}`]);
  }
  const asked = join(minion.root, 'cache/files_asked/v1');
  for (const name of readdirSync(asked)) writeFileSync(join(asked, name), '[[1], ["_pillar", "", ""], "');
  rmSync(join(fleet.states, 'many/own8.j2'));
  await requestsOf('many');
  expect(readFileSync(join(out, '8'), 'utf8')).toContain('web1 ü 8');
});

test('new files come many at a time, and one that the run does not use is not cached', async () => {
  const assets = Object.fromEntries(
    Array.from({ length: 200 }, (_, n) => [
      `${n % 9}/${n}`,
      Buffer.alloc(n * 40, n % 2 ? `\ufeff${n}` : Buffer.of(0xff, n)),
    ]),
  );
  assets.large = Buffer.alloc(3_500_000, 'large');
  writeTree(join(fleet.states, 'assets'), assets);
  writeTree(fleet.states, {
    secret: 'unused',
    'assets.sls':
      `${fleet.dir}/assets: {file.recurse: [source: 'salt://assets']}\n` +
      `${fleet.dir}/no: {file.managed: [source: 'salt://secret', create: False]}`,
  });
  expect((await requestsOf('assets')).length).toBeLessThan(50);
  for (const [name, content] of Object.entries(assets)) {
    expect(readFileSync(join(fleet.dir, 'assets', name)).equals(content), name).toBe(true);
  }
  expect(existsSync(join(minion.root, 'cache/files/base/secret'))).toBe(false);
});

test("a template that changes the master's tree with a command then reads the new file", async () => {
  const show = "{% import_text 'value' as v %}{% do seen.append(v | trim) %}";
  writeTree(fleet.states, {
    value: 'old',
    'own.sls':
      `{% set seen = [salt['cp.get_file_str']('salt://value')] %}` +
      `{% do salt['cmd.shell']('echo new > ${fleet.states}/value') %}${show}\n{{ seen | join('-') }}: test.nop`,
  });
  expect(Object.keys((await master.json('salt', 'web1', 'state.apply', 'own')).web1)[0]).toContain('old-new');
});

test("a run that changes the master's own tree sees the change in its later states", async () => {
  const copy = (name: string) => `${fleet.dir}/${name}: {file.managed: [source: 'salt://${name}']}`;
  const site = [
    copy('a'),
    `${fleet.states}/b: {file.managed: [contents: by a file state]}`,
    copy('b'),
    `echo by a command > ${fleet.states}/c: cmd.run`,
    copy('c'),
  ];
  const old = { a: 'old\n', b: 'old\n', c: 'old\n' };
  writeTree(fleet.dir, old);
  writeTree(fleet.states, { ...old, 'site.sls': site.join('\n') });
  expect((await master.run('salt', 'web1', 'state.apply', 'site')).status).toBe(0);
  expect(['b', 'c'].map((name) => readFileSync(join(fleet.dir, name), 'utf8'))).toEqual([
    'by a file state\n',
    'by a command\n',
  ]);
});
