import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
import { ConfigError } from './errors.js';
import { parseSyslogAddress } from './syslog-address.js';

/** Entries that syslog has not taken yet. Past this they are dropped, so that it cannot stall a daemon. */
const MAX_WAITING_BYTES = 1024 * 1024;
const RESTART_MS = 1000;

/** Writes through util-linux's `logger`, as Node cannot reach a Unix datagram socket. It starts with the first entry. */
export function syslogWriter(url: string, complain: (text: string) => void): (text: string, severity: number) => void {
  const address = parseSyslogAddress(url);
  if (!address) throw new ConfigError(`'${url}' is not a syslog address, such as file:///dev/log or udp://host:514.`);
  let input: Writable | undefined;
  let nextStart = 0;
  const start = (): Writable => {
    nextStart = performance.now() + RESTART_MS;
    const flags = [...address.flags, '--prio-prefix', '--size=8192', '--tag=saltpan', `--id=${process.pid}`];
    // In a session of its own, it ends when its input does, and so also takes a stopping daemon's last entries.
    const child = spawn('logger', flags, { stdio: ['pipe', 'ignore', 'inherit'], detached: true });
    child.on('error', (error) => complain(`Cannot write to syslog, which needs 'logger': ${error.message}`)).unref();
    return child.stdin.on('error', () => {});
  };
  return (text, severity) => {
    if (!input?.writable && performance.now() >= nextStart) input = start();
    if (!input?.writable || input.writableLength > MAX_WAITING_BYTES) return;
    input.write(text.replace(/^(?=.)/gm, `<${address.facility * 8 + severity}>`));
  };
}
