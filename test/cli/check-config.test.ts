import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet, freePort, type Node } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const filesOf = (node: Node) => readdirSync(node.root, { recursive: true }).sort();

/** Gives the output with the node's own folders left out. */
async function check(node: Node, daemon = `salt-${node.role}`) {
  const before = filesOf(node);
  const { status, stdout, stderr } = await node.run(daemon, '--check-config');
  expect(filesOf(node)).toEqual(before);
  return `${status} ${stderr}${stdout}`.replaceAll(`${node.configDir}/`, '').replaceAll(node.root, 'ROOT');
}

test('a valid config passes with its warnings, though its port is taken, and Vault is not asked', async () => {
  let asked = 0;
  const port = await freePort();
  const server = createServer((socket) => void asked++ || socket.destroy()).listen(port, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const master = await Fleet.forTest().master({ ret_port: port, store_url: `postgresql://127.0.0.1:${port}/salt` });
  writeTree(master.configDir, {
    'master.d/site.conf': [
      'sharedsecret: sdb://safe/secret/api/password',
      'external_auth: {sharedsecret: {ann: [.*]}}',
      'safe: {driver: vault}',
      `vault: {server: {url: 'http://127.0.0.1:${port}'}, auth: {token: t}}`,
      'nodegroups: {web: N@front}',
      'schedule: {nightly: {function: test.arg, seconds: often}}',
    ].join('\n'),
  });
  expect(await check(master)).toMatchInlineSnapshot(`
    "0 Warning: master.d/site.conf, line 1: 'sharedsecret' is not checked, as its sdb:// reference may need another machine.
    Warning: master.d/site.conf, line 5: The nodegroup 'web' cannot be used. There is no nodegroup 'front'.
    Warning: master.d/site.conf, line 6: The scheduled job 'nightly' will not run. 'seconds' must be a number, not 'often'.
    master and its includes are valid.
    "
  `);
  expect(asked).toBe(0);
});

test("every fault that would stop a master's start is named with its line", async () => {
  const master = await Fleet.forTest().master();
  writeTree(master.root, { 'pki/master.pem': 'damaged', file: '' });
  writeTree(master.configDir, {
    'master.d/site.conf': [
      'user: no-such-user',
      'worker_pools: {one: {worker_count: 1, commands: [_auth]}}',
      `cachedir: ${join(master.root, 'file/cache')}`,
      'salt_fallback: False',
      'ext_pillar: [{nowhere: {}}]',
      'fileserver_backend: [gitfs]',
      'gitfs_remotes: [[]]',
      "file_ignore_regex: ['(']",
      'event_return: highstate',
      'publisher_acl: {ann: [test.ping]}',
      "peer: {'.*': [{N@nobody: [test.ping]}]}",
      'external_auth: {sharedsecret: {ann: [.*]}}',
      "mine_get: {'[': [x]}",
      'reactor: [{a/tag: [relative.sls]}]',
      'engines: [7]',
      'publish_port: 4999',
      'ret_port: 4999',
    ].join('\n'),
  });
  const lines = (await check(master))
    .replace(/(?<=^.{130}).*/gm, '…')
    .trim()
    .split(/\n(?! )/);
  // The order depends on whether root runs the check.
  expect(lines.sort().join('\n')).toMatchInlineSnapshot(`
    "1 salt-master: The master config has 14 faults:
    master, line 3: ROOT/pki/master.pem is not an RSA private key that can be used: it is not a key in PEM form. Restore it from a bac…
    master.d/site.conf, line 11: peer for '.*': There is no nodegroup 'nobody'.
    master.d/site.conf, line 12: external_auth:sharedsecret needs the option 'sharedsecret'.
    master.d/site.conf, line 13: Invalid regular expression '[': unterminated character set at position 0
    master.d/site.conf, line 14: reactor: 'relative.sls', for 'a/tag', must be an absolute path or a salt:// URL.
    master.d/site.conf, line 15: The option 'engines' must name engines, not 7.
    master.d/site.conf, line 17: The options 'ret_port' and 'publish_port' both ask for port 4999.
    master.d/site.conf, line 1: The user 'no-such-user', named by the option 'user', does not exist.
    master.d/site.conf, line 2: Worker pools configuration validation failed:
      - No catchall pool ('*') found: one pool must list '*' in its commands.
    master.d/site.conf, line 3: The option 'cachedir' needs the folder ROOT/file/cache, which cannot be made: ROOT/file is a file.
    master.d/site.conf, line 5: The option 'ext_pillar': The external pillar 'nowhere' is not available. It is not built in, and 'salt…
    master.d/site.conf, line 7: A gitfs remote must be a URL, or a URL and a colon with a list of settings below it.
    master.d/site.conf, line 8: Invalid regular expression '(': missing ), unterminated subpattern at position 0
    master.d/site.conf, line 9: The option 'event_return': The returner 'highstate' does not take events."
  `);
});

test("a damaged record of the master's rotated keys is found", async () => {
  const master = await Fleet.forTest().master();
  writeTree(master.root, { 'pki/master_rotations.json': '{' });
  expect(await check(master)).toMatch(
    /^1 .*The record of the master's keys in ROOT\/pki\/master_rotations.json cannot/,
  );
});

test('a minion with no ID or key yet passes, and gets neither', async () => {
  const minion = Fleet.forTest().masterless('web1');
  minion.configure({ id: undefined });
  expect(await check(minion)).toBe('0 minion and its includes are valid.\n');
  writeTree(minion.configDir, { 'minion.d/site.conf': '# Ours\nmaster: a b\n', grains: '[a list]' });
  expect(await check(minion)).toMatchInlineSnapshot(`
    "1 salt-minion: The minion config has 2 faults:
    minion.d/site.conf, line 2: 'a b' is not a master's address. Give a host, host:port or [IPv6 address]:port.
    grains must hold a mapping of grain names to values.
    "
  `);
});

test("salt-api's own settings and certificate are checked", async () => {
  const master = await Fleet.forTest().master({ netapi_enable_clients: ['local'] });
  const checkWith = (settings: string) => {
    writeTree(master.configDir, { 'master.d/api.conf': `rest_cherrypy: {port: 8000, ${settings}}` });
    return check(master, 'salt-api');
  };
  expect(await checkWith('disable_ssl: True')).toBe('0 master and its includes are valid.\n');
  expect(await checkWith('ssl_crt: /none/a.crt, ssl_key: /none/a.key')).toMatch(
    /^1 salt-api: master.d\/api.conf, line 1: Cannot use the certificate \/none\/a.crt/,
  );
});

test.runIf(process.getuid?.() === 0)("the audit log's folder is checked where a start would make it", async () => {
  const master = await Fleet.forTest().master({ user: 'nobody', audit_log: 'file/audit.jsonl' });
  writeTree(master.root, { 'var/log/salt/file': '' });
  expect(await check(master)).toContain("'audit_log' needs the folder ROOT/var/log/salt/file");
});
