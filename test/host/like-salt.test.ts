// Applies test/fixtures/system-states and compares the results and the machine with what Salt 3008 gave.
// To record Salt again: RECORD_WITH=/path/to/salt-call npm run test:system -- test/host/like-salt.test.ts
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { installPackages, sh } from '../support/throwaway-host.js';

const fixtures = resolve('test/fixtures/system-states');
const configDir = '/srv/sys-config';
const recorder = process.env.RECORD_WITH;

/** Commits get the same IDs on every run. */
const GIT_IDENTITY = ['AUTHOR', 'COMMITTER']
  .map((role) => `export GIT_${role}_NAME=a GIT_${role}_EMAIL=a@example GIT_${role}_DATE=2020-01-01T00:00:00Z;`)
  .join(' ');

function script(name: string) {
  return sh(`${GIT_IDENTITY} . ${fixtures}/${name}.sh`);
}

function apply(sls: string, ...args: string[]) {
  const words = ['-c', configDir, '--local', '--out=json', 'state.apply', sls, ...args];
  const { stdout } = spawnSync(recorder ?? resolve('bin/salt-call'), words, { encoding: 'utf8' });
  const states: Record<string, { __id__: string; result: unknown; comment: string; changes: object }> =
    JSON.parse(stdout).local;
  return Object.fromEntries(
    Object.values(states).map(({ __id__, result, comment, changes }) => [__id__, { result, comment, changes }]),
  );
}

beforeAll(() => {
  installPackages('cron', 'git', 'openssh-client', 'procps');
  mkdirSync(configDir);
  const config = {
    id: 'web1',
    master: '127.0.0.1',
    enable_fqdns_grains: false,
    root_dir: configDir,
    file_roots: { base: [fixtures] },
    'hosts.file': '/srv/sys/hosts',
    'aliases.file': '/srv/sys/aliases',
  };
  writeFileSync(join(configDir, 'minion'), JSON.stringify(config));
});

test.each(['first', 'second'])('%s.sls does what it does under Salt', { timeout: 300_000 }, (sls) => {
  script(sls);
  const dry = apply(sls, 'test=True');
  const ours = { dry, real: apply(sls), again: apply(sls), machine: script('observe').split('\n') };
  const recording = join(fixtures, `${sls}.json`);
  if (recorder) return writeFileSync(recording, `${JSON.stringify(ours, null, 2)}\n`);
  const expected = JSON.parse(readFileSync(recording, 'utf8'));
  const differences = JSON.parse(readFileSync(join(fixtures, 'differences.json'), 'utf8'));
  for (const { run, id, why: _, ...fields } of differences[sls]) Object.assign(expected[run][id], fields);
  expect(ours).toEqual(expected);
  expect(Object.values(ours.again).filter(({ changes }) => Object.keys(changes).length > 0)).toEqual([]);
});
