import { spawnSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { parseSyslogAddress } from '../../src/core/syslog-address.js';
import { Fleet } from '../support/fleet.js';

const hasLogger = String(spawnSync('logger', ['--version']).stdout).includes('util-linux');

test("Salt's forms of address are read, and others are not", () => {
  expect(parseSyslogAddress('file:///run/x/log')).toMatchObject({ facility: 1 });
  expect(parseSyslogAddress('file:///run/x/log/LOG_DAEMON')).toEqual({
    facility: 3,
    flags: expect.arrayContaining(['--socket=/run/x/log']),
  });
  expect(parseSyslogAddress('tcp://[::1]')?.flags.join(' ')).toContain('--tcp --server=::1 --port=514');
  for (const text of ['udp://', 'udp://host/LOG_NONE', 'udp://host/path', 'http://host', 'file://']) {
    expect(parseSyslogAddress(text)).toBeUndefined();
  }
});

test.runIf(hasLogger)("a command's last entry reaches syslog, with its facility and severity", async () => {
  const syslog = createSocket('udp4');
  const entries: string[] = [];
  syslog.on('message', (entry) => entries.push(String(entry)));
  await once(syslog.bind(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void syslog.close());
  const minion = Fleet.forTest().masterless('web1', {
    log_file: `udp://127.0.0.1:${syslog.address().port}/LOG_LOCAL0`,
  });
  expect((await minion.run('salt-call', 'log.error', 'disk on fire')).status).toBe(0);
  await expect.poll(() => entries.at(-1)).toMatch(/^<131>.* saltpan\[\d+\]: \[ERROR {3}\] disk on fire$/);
});
