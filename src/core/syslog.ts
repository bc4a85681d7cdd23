import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
import { ConfigError } from './errors.js';
import { parseSyslogAddress } from './syslog-address.js';

/** Entries are dropped while this much is waiting for syslog, so that it cannot stall a daemon. */
const MAX_WAITING_BYTES = 1024 * 1024;
const RESTART_MS = 1000;

interface SyslogWriter {
  readonly write: (text: string, severity: number) => void;
  readonly close: () => void;
}

/** Node cannot reach a Unix datagram socket, so entries go through util-linux's `logger`, which the first one starts. */
export function syslogWriter(url: string, warn: (text: string) => void): SyslogWriter {
  const address = parseSyslogAddress(url);
  if (!address) throw new ConfigError(`'${url}' is not a syslog address, such as file:///dev/log or udp://host:514.`);
  let input: Writable | undefined;
  let nextStart = 0;
  const start = (): Writable => {
    nextStart = performance.now() + RESTART_MS;
    const flags = [...address.flags, '--prio-prefix', '--size=8192', '--tag=saltpan', `--id=${process.pid}`];
    // In a session of its own, `logger` ends only when its input does, and so takes a stopping daemon's last entries.
    const child = spawn('logger', flags, { stdio: ['pipe', 'ignore', 'inherit'], detached: true });
    child.on('error', (error) => warn(`Cannot write to syslog, which needs 'logger': ${error.message}`)).unref();
    return child.stdin.on('error', () => {});
  };
  const write = (text: string, severity: number): void => {
    if (!input?.writable && performance.now() >= nextStart) input = start();
    if (!input?.writable || input.writableLength > MAX_WAITING_BYTES) return;
    input.write(text.replace(/^(?=.)/gm, `<${address.facility * 8 + severity}>`));
  };
  return { write, close: () => input?.end() };
}
