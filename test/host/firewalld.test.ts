import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { caseFiles } from '../support/case-files.js';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

// The recorded cases start and stop the daemon in the same way.
const { before = [], after = [] } = caseFiles().find((file) => file.name === 'firewalld.json') ?? {};
const running = (words: string) => sh(`firewall-cmd --zone=work ${words}`);

beforeAll(() => installPackages('firewalld', 'nftables'));

test('without the daemon, a dry run predicts the zone and a real run fails', async () => {
  const { apply } = await stateRunner();
  const zone = { name: 'work', ports: ['80/tcp'] };
  expect(await apply('firewalld.present', zone, true)).toMatchObject({
    result: null,
    warnings: [expect.stringContaining('could not be asked')],
  });
  expect(await apply('firewalld.present', zone)).toMatchObject({ result: false, changes: {} });
});

describe('with the daemon', () => {
  beforeAll(() => void sh(before.join('\n')));
  afterAll(() => void sh(after.join('\n')));

  test('a mistyped service fails before any is pruned, and what was added is reported and in force', async () => {
    const { apply } = await stateRunner();
    const zone = { name: 'work', services: ['http', 'shh'], prune_services: true };
    expect(await apply('firewalld.present', zone)).toMatchObject({
      result: false,
      comment: expect.stringContaining('INVALID_SERVICE'),
      changes: { services: { new: expect.arrayContaining(['http', 'ssh']) } },
    });
    expect(running('--list-services').split(' ')).toEqual(expect.arrayContaining(['http', 'ssh']));
  });

  test('a mistyped service fails before a port is pruned', async () => {
    const { apply } = await stateRunner();
    running('--permanent --add-port=2222/tcp');
    const zone = { name: 'work', ports: ['81/tcp'], prune_ports: true, services: ['shh'] };
    expect(await apply('firewalld.present', zone)).toMatchObject({
      result: false,
      changes: { ports: { new: expect.arrayContaining(['2222/tcp', '81/tcp']) } },
    });
    expect(running('--list-ports').split(' ').sort()).toEqual(['2222/tcp', '81/tcp']);
  });

  test('pruning keeps a port of a removed range, and a rule that is spelled otherwise', async () => {
    const { apply } = await stateRunner();
    const rule = 'rule service name="ftp" log prefix="a b" drop';
    running('--permanent --add-port=20-30/tcp');
    running(`--permanent --add-rich-rule='${rule}'`);
    const ports = { ports: ['22/tcp'], prune_ports: true };
    const rules = { rich_rules: ["rule service name=ftp drop log prefix='a b'"], prune_rich_rules: true };
    expect(await apply('firewalld.present', { name: 'work', ...ports, ...rules })).toMatchObject({ result: true });
    expect([running('--list-ports'), running('--list-rich-rules')]).toEqual(['22/tcp', rule]);
  });

  test('a change whose reload fails keeps failing until it is in force', async () => {
    const { apply, converge } = await stateRunner();
    const wrapper = '/usr/local/bin/firewall-cmd';
    onTestFinished(() => void sh(`rm -f ${wrapper}`));
    sh(
      `printf '%s\\n' '#!/bin/sh' '[ "$1" != --reload ] && exec /usr/bin/firewall-cmd "$@"' >${wrapper}; chmod +x ${wrapper}`,
    );
    const zone = { name: 'work', ports: ['8099/tcp'] };
    for (const _ of ['first', 'second'])
      expect(await apply('firewalld.present', zone)).toMatchObject({ result: false });
    expect(running('--list-ports')).not.toContain('8099');
    sh(`rm ${wrapper}`);
    expect((await converge('firewalld.present', zone)).changes).toEqual({ reloaded: true });
    expect(running('--list-ports')).toContain('8099/tcp');
  });

  test('a dry run adds no zone and no service', async () => {
    const { apply } = await stateRunner();
    for (const state of ['firewalld.present', 'firewalld.service'])
      expect(await apply(state, { name: 'unmade', ports: ['1/tcp'] }, true)).toMatchObject({ result: null });
    expect(sh('ls /etc/firewalld/zones /etc/firewalld/services')).not.toContain('unmade');
  });
});
