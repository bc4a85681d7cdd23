import { spawn } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet, until } from '../support/fleet.js';

const LISTENER = `import socket
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
log.bind("/dev/log")
print(log.recv(1 << 20).decode(), flush=True)`;

test('the syslog returner sends one message with its facility, level and tag, or says why it cannot', async () => {
  const syslog = { facility: 'LOG_LOCAL3', level: 'LOG_WARNING', tag: 'jobs', options: ['LOG_PID'] };
  const minion = Fleet.forTest().masterless('web1', { syslog });
  const text = `${'x'.repeat(20_000)}\n<0>forged`;
  const call = () => minion.run('salt-call', '--return=syslog', 'test.echo', JSON.stringify(text));
  expect(await call()).toMatchObject({ status: 1, stderr: expect.stringContaining('/dev/log') });
  const listener = spawn('python3', ['-c', LISTENER]);
  onTestFinished(() => {
    listener.kill();
    rmSync('/dev/log');
  });
  const heard = listener.stdout.toArray();
  await until(() => existsSync('/dev/log'));
  expect(await call()).toMatchObject({ status: 0 });
  const [, json] = /^<156>.* jobs\[\d+\]: (\{.*\})\n$/.exec((await heard).join('')) ?? [];
  expect(JSON.parse(json)).toMatchObject({ id: 'web1', fun: 'test.echo', return: text });
});
